#include <minicnn/framework/data/image.hpp>

#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/data/detail/samples.hpp>
#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/kernels/pixels.hpp>

#include <atomic>
#include <cctype>
#include <cmath>

namespace minicnn {

namespace fs = std::filesystem;

namespace {

constexpr Index kDefaultSide = 64;
constexpr Index kMaxSampleSide = 16384;
constexpr Index kMaxFolderDepth = 32;
constexpr std::array<std::string_view, 5> kReadablePictures = {".png", ".jpg", ".jpeg", ".jpe", ".jfif"};
constexpr std::array<std::string_view, 11> kOtherPictures = {".avif", ".bmp", ".gif", ".heic", ".heif", ".jxl",
                                                             ".pgm",  ".ppm", ".tif", ".tiff", ".webp"};

bool has_extension(const fs::path& path, std::span<const std::string_view> extensions) {
  return std::ranges::count(extensions, detail::lower_case(path.extension().string())) > 0;
}

// The input cells that one output cell averages: a triangle as wide as two cells of the coarser grid.
struct ResizeTaps {
  ResizeTaps(Index cell, Index inputs, Index outputs) {
    const double scale = static_cast<double>(inputs) / static_cast<double>(outputs);
    const double centre = (static_cast<double>(cell) + 0.5) * scale - 0.5, reach = std::max(scale, 1.0);
    first = std::max<Index>(static_cast<Index>(std::floor(centre - reach)) + 1, 0);
    double sum = 0;
    for (Index i = first; i < inputs && static_cast<double>(i) < centre + reach; ++i) {
      sum += weights.emplace_back(static_cast<float>(reach - std::abs(static_cast<double>(i) - centre)));
    }
    for (float& weight : weights) weight = static_cast<float>(weight / sum);
  }

  Index first;
  std::vector<float> weights;
};

// Writes the pixel whose channels are `value(0)`, `value(1)` ..., at `to` in each plane.
template <class Value>
void put_pixel(const Value& value, Index from_channels, Index channels, Index plane, std::uint8_t* to) {
  for (Index c = 0; c < channels; ++c) {
    const float level = from_channels == channels ? value(c)
                        : from_channels == 1      ? value(0)
                                                  : 0.299F * value(0) + 0.587F * value(1) + 0.114F * value(2);
    to[c * plane] = static_cast<std::uint8_t>(level + 0.5F);  // NOLINT(bugprone-incorrect-roundings): never negative
  }
}

void expect_image_shape(const Shape& shape) {
  if (shape.rank() != 3 || shape.elements() == 0 || std::ranges::max(shape) > kMaxSampleSide) {
    fail("expected a shape (C, H, W) of 1 to {} a side for pictures, got {}", kMaxSampleSide, shape);
  }
}

bool is_grey(const Image& image) {
  for (std::size_t i = 0; image.channels == 3 && i < image.pixels.size(); i += 3) {
    if (image.pixels[i] != image.pixels[i + 1] || image.pixels[i] != image.pixels[i + 2]) return false;
  }
  return true;
}

// Twice the size leaves the averaging to fit_image, so that the decoder's shortcut barely shows.
Image decode_for(const Shape& shape, const fs::path& path, const ImageDecoder& decoder) {
  if (!decoder) fail("{}: reading pictures takes a decoder: `read_image` from minicnn::images", path.string());
  expect_image_shape(shape);
  return decoder(path, 2 * std::max(shape[1], shape[2]));
}

void read_picture(const fs::path& path, const ImageDecoder& decoder, View to) {
  const Image image = decode_for(to.shape(), path, decoder);
  Scratch scratch;
  auto* const planes = scratch.reserve<std::uint8_t>(to.size());
  fit_image(image, to.shape(), planes);
  detail::pixels_to_floats(planes, to);
}

}  // namespace

std::string detail::lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

bool detail::class_before(std::string_view a, std::string_view b) {
  const auto key = [](std::string_view name) {
    const bool is_number = name.find_first_not_of("0123456789") == std::string_view::npos;
    return std::pair(is_number ? name.size() : std::string_view::npos, name);
  };
  return key(a) < key(b);
}

bool detail::is_clutter(const fs::path& path) {
  const std::string name = path.filename().string();
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir" || name == "$RECYCLE.BIN";
}

bool detail::names_picture(const fs::path& path) {
  return has_extension(path, kReadablePictures) || has_extension(path, kOtherPictures);
}

std::vector<fs::path> detail::list_folder(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (!is_clutter(entry->path())) names.push_back(entry->path().filename().string());
  }
  if (error) fail("{}: cannot be read: {}", folder.string(), error.message());
  std::ranges::sort(names, class_before);
  std::vector<fs::path> entries;
  entries.reserve(names.size());
  for (const std::string& name : names) entries.push_back(folder / name);
  return entries;
}

void fit_image(const Image& image, const Shape& shape, std::uint8_t* planes) {
  expect_image_shape(shape);
  const Shape given{image.channels, image.height, image.width};
  if (given.elements() == 0 || given.elements() != std::ssize(image.pixels)) {
    fail("expected the pixels of a picture {}, got {} bytes", given, image.pixels.size());
  }
  const Index from = image.channels, channels = shape[0], height = shape[1], width = shape[2], plane = height * width;
  if (from != channels && from * channels != 3) fail("a picture {} cannot become one of {} channels", given, channels);
  if (image.height == height && image.width == width) {
    for (Index i = 0; i < plane; ++i) {
      put_pixel([&](Index c) -> float { return image.pixels[i * from + c]; }, from, channels, plane, planes + i);
    }
    return;
  }
  std::vector<ResizeTaps> columns;
  columns.reserve(width);
  for (Index x = 0; x < width; ++x) columns.emplace_back(x, image.width, width);
  std::vector<float> line(image.width * from);
  for (Index y = 0; y < height; ++y) {
    const ResizeTaps rows(y, image.height, height);
    for (Index tap = 0; tap < std::ssize(rows.weights); ++tap) {
      kernels::widen_bytes(&image.pixels[(rows.first + tap) * line.size()], line.data(), std::ssize(line),
                           rows.weights[tap], tap > 0);
    }
    for (Index x = 0; x < width; ++x) {
      const auto average = [&](Index c) {
        float sum = 0;
        for (Index at = columns[x].first; const float weight : columns[x].weights)
          sum += weight * line[at++ * from + c];
        return sum;
      };
      put_pixel(average, from, channels, plane, planes + y * width + x);
    }
  }
}

Tensor load_image(const fs::path& path, const Shape& shape, const ImageDecoder& decoder) {
  expect_image_shape(shape);
  Tensor sample = uninitialized(shape);
  read_picture(path, decoder, sample);
  return sample;
}

ImageFolder::ImageFolder(const fs::path& folder, const DataOptions& options)
    : decoder_(options.decoder), shape_(options.shape.rank() == 0 ? Shape{0, 0, 0} : options.shape) {
  for (const fs::path& entry : detail::list_folder(folder)) {
    if (std::error_code ignored; !fs::is_directory(entry, ignored)) continue;
    add_pictures(entry, 0);
    if (files_.size() == labels_.size()) fail("{}: expected PNG or JPEG files in a class, got none", entry.string());
    labels_.resize(files_.size(), std::ssize(classes_));
    classes_.push_back(entry.filename().string());
  }
  if (classes_.empty()) fail("{}: expected a folder of pictures for each class, got none", folder.string());
  if (shape_.rank() != 3) expect_image_shape(shape_);
  const bool free_channels = shape_[0] == 0;
  if (shape_.elements() == 0) {
    const Shape typical = typical_shape();
    for (Index axis = 0; axis < 3; ++axis) shape_ = shape_.with(axis, shape_[axis] == 0 ? typical[axis] : shape_[axis]);
  }
  expect_image_shape(shape_);
  if (hold(options.memory_limit, free_channels && shape_[0] == 1)) return;
  shape_ = shape_.with(0, 3);
  hold(options.memory_limit, false);
}

void ImageFolder::add_pictures(const fs::path& folder, Index depth) {
  if (depth > kMaxFolderDepth) fail("{}: expected folders nested at most {} deep", folder.string(), kMaxFolderDepth);
  for (const fs::path& entry : detail::list_folder(folder)) {
    if (has_extension(entry, kReadablePictures)) {
      files_.push_back(entry.string());
    } else if (std::error_code ignored; fs::is_directory(entry, ignored)) {
      add_pictures(entry, depth + 1);
    } else if (detail::names_picture(entry)) {
      fail("{}: expected PNG or JPEG: convert this picture, or move it out of the folder", entry.string());
    }
  }
}

// From a few pictures, spread through the folder.
Shape ImageFolder::typical_shape() const {
  const Index count = std::min<Index>(size(), 31);
  std::vector<Index> heights(count), widths(count);
  std::atomic<Index> channels = 1;
  parallel_for(count, detail::kCostOfSample, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const Image image = decode_for({1, kDefaultSide, kDefaultSide}, files_[i * size() / count], decoder_);
      const Index longer = std::max({image.height, image.width, kDefaultSide});
      heights[i] = std::max<Index>((image.height * kDefaultSide + longer / 2) / longer, 1);
      widths[i] = std::max<Index>((image.width * kDefaultSide + longer / 2) / longer, 1);
      if (!is_grey(image)) channels = 3;
    }
  });
  std::ranges::sort(heights);
  std::ranges::sort(widths);
  return {channels.load(), heights[count / 2], widths[count / 2]};
}

// Decodes as many pictures as the limit allows. With `only_grey`, it gives up at the first in colour.
bool ImageFolder::hold(Index memory_limit, bool only_grey) {
  const Index count = std::clamp<Index>(memory_limit / shape_.elements(), 0, size());
  held_.resize(count * shape_.elements());
  std::atomic<bool> gave_up = false;
  parallel_for(count, detail::kCostOfSample, [&](Index begin, Index end) {
    for (Index i = begin; i < end && !gave_up; ++i) {
      const Image image = decode_for(shape_, files_[i], decoder_);
      if (only_grey && !is_grey(image)) gave_up = true;
      fit_image(image, shape_, &held_[i * shape_.elements()]);
    }
  });
  return !gave_up;
}

std::int64_t ImageFolder::label(Index sample) const {
  detail::expect_sample(*this, sample);
  return labels_[sample];
}

void ImageFolder::read(Index sample, View to) const {
  detail::expect_sample(*this, sample);
  expect_same_shape(shape_, to.shape());
  if (sample * to.size() < std::ssize(held_)) return detail::pixels_to_floats(&held_[sample * to.size()], to);
  read_picture(files_[sample], decoder_, to);
}

}  // namespace minicnn
