// Both libraries report errors by longjmp, so the functions that call them keep their objects in a member.
// NOLINTBEGIN(modernize-avoid-setjmp-longjmp)
#include <minicnn/framework/data/images/read_image.hpp>

#include <minicnn/framework/data/detail/naming.hpp>
#include <minicnn/framework/data/files.hpp>

#include <jpeglib.h>
#include <libexif/exif-data.h>
#include <png.h>

#include <jerror.h>  // after jpeglib.h, whose version decides the message codes

#include <csetjmp>
#include <cstring>

namespace minicnn {
namespace {

using namespace std::string_view_literals;

constexpr Index kMaxPictureBytes = Index{1} << 30;
constexpr Index kMaxPicturePixels = Index{1} << 28;
constexpr std::string_view kExifHeader = "Exif\0\0"sv;

struct Decoded {
  Image image;
  std::string exif;  // with kExifHeader
};

void expect_picture_size(Index height, Index width) {
  if (height * width > kMaxPicturePixels) fail("expected at most 2^28 pixels, got {} x {}", width, height);
}

// Drops the last channel of each pixel, after `mix(value, last)` on the others.
template <class Mix>
void merge_last_channel(Image& image, const Mix& mix) {
  const Index kept = --image.channels, count = image.height * image.width;
  for (Index i = 0; i < count; ++i) {
    const int last = image.pixels[i * (kept + 1) + kept];
    for (Index c = 0; c < kept; ++c) {
      image.pixels[i * kept + c] = static_cast<std::uint8_t>(mix(image.pixels[i * (kept + 1) + c], last));
    }
  }
  image.pixels.resize(count * kept);
}

class PngReader {
 public:
  explicit PngReader(std::string_view bytes) : rest_(bytes) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Decoded decode() {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {});
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) fail("the PNG data is damaged: {}", message_);
    read();
    if (result_.image.channels % 2 == 0) {
      merge_last_channel(result_.image, [](int value, int alpha) { return 255 - ((255 - value) * alpha + 127) / 255; });
    }
    return std::move(result_);
  }

 private:
  static void on_error(png_structp png, png_const_charp message) {
    static_cast<PngReader*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep to, std::size_t count) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "the file is cut short");
    std::memcpy(to, rest.data(), count);
    rest.remove_prefix(count);
  }

  void read() {
    Image& image = result_.image;
    png_set_read_fn(png_, this, on_read);
    png_read_info(png_, info_);
    image.height = png_get_image_height(png_, info_);
    image.width = png_get_image_width(png_, info_);
    expect_picture_size(image.height, image.width);
    constexpr std::size_t kBestDeflation = 1032;
    if (png_get_rowbytes(png_, info_) * image.height > kBestDeflation * rest_.size()) {
      png_error(png_, "the file is cut short");
    }
    png_set_expand(png_);
    png_set_scale_16(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    image.channels = png_get_channels(png_, info_);
    image.pixels.resize(image.height * image.width * image.channels);
    for (Index row = 0; row < passes * image.height; ++row) {
      png_read_row(png_, &image.pixels[row % image.height * image.width * image.channels], nullptr);
    }
    png_read_end(png_, info_);
    png_uint_32 size = 0;
    if (png_bytep exif = nullptr; png_get_eXIf_1(png_, info_, &size, &exif) != 0) {
      result_.exif.assign(kExifHeader).append(exif, exif + size);
    }
  }

  std::string_view rest_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  std::string message_;
  Decoded result_;
};

class JpegReader {
 public:
  explicit JpegReader(std::string_view bytes) : bytes_(bytes) {}
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  Decoded decode(Index enough) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    progress_.progress_monitor = on_progress;
    if (setjmp(jump_) != 0) fail("the JPEG data is damaged or unsupported: {}", message_.data());
    read(enough);
    if (result_.image.channels == 4) {  // CMYK, which Adobe's programs store inverted
      const int flip = jpeg_.saw_Adobe_marker != 0 ? 0 : 255;
      merge_last_channel(result_.image,
                         [&](int ink, int black) { return ((ink ^ flip) * (black ^ flip) + 127) / 255; });
    }
    return std::move(result_);
  }

 private:
  static JpegReader& owner(j_common_ptr jpeg) { return *static_cast<JpegReader*>(jpeg->client_data); }

  [[noreturn]] static void on_error(j_common_ptr jpeg) {
    jpeg->err->format_message(jpeg, owner(jpeg).message_.data());
    std::longjmp(owner(jpeg).jump_, 1);
  }

  // A warning means that pixels were made up, except for the quirks in the headers and padding that cameras write.
  static void on_message(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    const bool padding =
        code == JWRN_EXTRANEOUS_DATA && (owner(jpeg).jpeg_.input_scan_number == 0 || jpeg->err->msg_parm.i[0] < 16);
    const bool quirk = code == JWRN_NOT_SEQUENTIAL || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM;
    if (level < 0 && !padding && !quirk) on_error(jpeg);
  }

  // Each scan of a progressive file costs a pass over the whole picture, however few bytes it has.
  static void on_progress(j_common_ptr jpeg) {
    if (owner(jpeg).jpeg_.input_scan_number <= 500) return;
    std::ranges::copy("over 500 scans", owner(jpeg).message_.begin());
    std::longjmp(owner(jpeg).jump_, 1);
  }

  void read(Index enough) {
    jpeg_CreateDecompress(&jpeg_, JPEG_LIB_VERSION, sizeof jpeg_);
    jpeg_.progress = &progress_;
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes_.data()), bytes_.size());
    jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&jpeg_, TRUE);
    expect_picture_size(jpeg_.image_height, jpeg_.image_width);
    for (const auto* marker = jpeg_.marker_list; marker != nullptr && result_.exif.empty(); marker = marker->next) {
      const std::string_view contents(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (contents.starts_with(kExifHeader)) result_.exif = contents;
    }
    const Index shorter = std::min(jpeg_.image_height, jpeg_.image_width);
    while (enough > 0 && jpeg_.scale_denom < 8 && shorter / (2 * jpeg_.scale_denom) >= enough) jpeg_.scale_denom *= 2;
    jpeg_start_decompress(&jpeg_);
    Image& image = result_.image;
    image.height = jpeg_.output_height;
    image.width = jpeg_.output_width;
    image.channels = jpeg_.output_components;
    if (image.channels == 2 || image.channels > 4) fail("expected grey, RGB or CMYK, got {} channels", image.channels);
    while (jpeg_.output_scanline < jpeg_.output_height) {  // memory grows only as rows arrive
      image.pixels.resize((jpeg_.output_scanline + 1) * image.width * image.channels);
      JSAMPROW row = &image.pixels[jpeg_.output_scanline * image.width * image.channels];
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
    jpeg_finish_decompress(&jpeg_);
  }

  std::string_view bytes_;
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf jump_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  Decoded result_;
};

int exif_orientation(const std::string& exif) {
  if (exif.empty()) return 1;
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(exif.data()), static_cast<unsigned>(exif.size())),
      exif_data_unref);
  const ExifEntry* const entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

// EXIF's orientations 2 to 8 are the ways to reverse the stored columns and rows, and to swap the two.
Image upright(Image stored, int orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  const bool swaps = orientation >= 5;
  const bool reverses_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool reverses_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image image = stored;
  if (swaps) std::swap(image.height, image.width);
  std::uint8_t* to = image.pixels.data();
  for (Index y = 0; y < image.height; ++y) {
    for (Index x = 0; x < image.width; ++x) {
      const Index row = swaps ? x : y, column = swaps ? y : x;
      const Index from = (reverses_rows ? stored.height - 1 - row : row) * stored.width +
                         (reverses_columns ? stored.width - 1 - column : column);
      for (Index c = 0; c < image.channels; ++c) *to++ = stored.pixels[from * image.channels + c];
    }
  }
  return image;
}

}  // namespace

Image read_image(const std::filesystem::path& path, Index enough) {
  return detail::naming(path.string(), [&] {
    const InputFile file(path);
    if (file.size() > kMaxPictureBytes) fail("expected a picture of at most 1 GiB, got {} bytes", file.size());
    const std::string bytes = file.read(0, file.size());
    const bool is_png = bytes.starts_with("\x89PNG");
    if (!is_png && !bytes.starts_with("\xFF\xD8")) fail("expected a PNG or JPEG file, got another kind");
    Decoded decoded = is_png ? PngReader(bytes).decode() : JpegReader(bytes).decode(enough);
    return upright(std::move(decoded.image), exif_orientation(decoded.exif));
  });
}

}  // namespace minicnn
// NOLINTEND(modernize-avoid-setjmp-longjmp)
