// Decoding, resizing and folders of pictures, on the files of tests/data/make_pictures.py.
#include <minicnn/framework/data/images/read_image.hpp>
#include <minicnn/framework/data/open_data.hpp>
#include <support/expect.hpp>
#include <support/scratch_folder.hpp>

namespace minicnn {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;

std::filesystem::path picture(const std::string& name) { return testing::test_file("pictures/" + name); }

std::vector<float> pixels(const std::filesystem::path& path, const Shape& shape = {3, 24, 16}) {
  return flat(load_image(path, shape, read_image));
}

auto within_levels(float levels, const std::vector<float>& of) { return Pointwise(FloatNear(levels / 254), of); }

TEST(Pictures, AreReadAsRowsOfRgb) {
  const Image image = read_image(picture("colour.png"));
  EXPECT_EQ(Shape(image.height, image.width, image.channels), Shape(24, 16, 3));
  EXPECT_THAT(std::span(image.pixels).subspan(7 * 3, 6), ElementsAre(200, 30, 30, 30, 200, 30));
}

TEST(Pictures, OfEveryKindGiveTheSamePixels) {
  const auto colour = pixels(picture("colour.png")), grey = pixels(picture("grey.png"));
  for (const auto* name : {"palette.png", "16_bit.png", "transparent.png", "turned_6.png"}) {
    EXPECT_EQ(pixels(picture(name)), colour) << name;
  }
  for (const auto* name : {"progressive.jpg", "cmyk.jpg"})
    EXPECT_THAT(pixels(picture(name)), within_levels(2, colour)) << name;
  for (const auto* name : {"grey_alpha.png", "grey.jpg"}) EXPECT_EQ(pixels(picture(name)), grey) << name;
  EXPECT_EQ(pixels(picture("colour.png"), {1, 24, 16}), pixels(picture("grey.png"), {1, 24, 16}));
}

TEST(Pictures, AreTurnedUpright) {
  for (int orientation = 2; orientation <= 8; ++orientation) {
    const auto path = picture("turned_" + std::to_string(orientation) + ".jpg");
    EXPECT_THAT(pixels(path), within_levels(2, pixels(picture("colour.png")))) << path;
    EXPECT_EQ(read_image(path, 4).height, 6);
  }
}

TEST(Pictures, AreResizedAsPillowDoes) {
  EXPECT_THAT(pixels(picture("colour.png"), {3, 10, 7}), within_levels(1, pixels(picture("shrunk.png"), {3, 10, 7})));
  EXPECT_THAT(pixels(picture("colour.png"), {3, 29, 21}),
              within_levels(1, pixels(picture("stretched.png"), {3, 29, 21})));
}

class PictureFiles : public testing::InScratchFolder {
 protected:
  void add(const std::string& name, const std::string& source) const {
    create_directories((folder / name).parent_path());
    put(name, source.empty() ? "clutter" : testing::bytes_of(picture(source)));
  }
  DataParts open() const { return open_data(folder, {.decoder = read_image}); }
};

TEST_F(PictureFiles, ThatAreDamagedAreNamed) {
  for (const auto* name : {"colour.png", "turned_3.jpg", "progressive.jpg"}) {
    const std::string bytes = testing::bytes_of(picture(name));
    for (std::size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_ERROR(read_image(put("cut.png", bytes.substr(0, size))), "cut.png: ") << name << " at " << size;
    }
  }
  std::string bytes = testing::bytes_of(picture("colour.png"));
  bytes[bytes.size() - 25] ^= 1;
  EXPECT_ERROR(read_image(put("flipped.png", bytes)), "flipped.png: the PNG data is damaged");
  EXPECT_ERROR(read_image(picture("huge.png")), "at most 2^28 pixels");
}

TEST_F(PictureFiles, MayHavePaddingAndATrailer) {
  std::string bytes = testing::bytes_of(picture("turned_6.jpg"));
  bytes.insert(20, "\0\0"s);  // after the JFIF segment
  EXPECT_EQ(pixels(put("phone.jpg", bytes + "a motion photo's video")), pixels(picture("turned_6.jpg")));
}

TEST_F(PictureFiles, FormAFolderPerClassAmidClutter) {
  add("train/café au lait/IMG 1.JPG", "turned_6.jpg");
  add("train/café au lait/2019/misnamed.jpg", "colour.png");
  add("train/train/small.png", "shrunk.png");
  add("test/train/a.png", "grey.png");
  for (const auto* name : {".DS_Store", "train/train/Thumbs.db", "train/train/._small.png", "__MACOSX/a.png",
                           "train/.ipynb_checkpoints/a.png", "train/notes.txt"}) {
    add(name, "");
  }
  // [folder]
  const DataParts data = open_data(folder, {.decoder = read_image});
  // [end]
  EXPECT_THAT(data.train->classes(), ElementsAre("café au lait", "train"));
  EXPECT_EQ(data.train->size(), 3);
  EXPECT_EQ(data.train->sample_shape(), Shape(3, 24, 16));
  EXPECT_EQ(data.test->sample_shape(), Shape(3, 24, 16));
  EXPECT_EQ(open_data(folder / "train", {.decoder = read_image}).train->classes(), data.train->classes());
}

TEST_F(PictureFiles, StreamPastTheMemoryLimitWithTheSameValues) {
  for (const auto* name : {"colour.png", "turned_5.jpg", "grey.png"}) add("a/"s + name, name);
  const Shape shape{3, 5, 5};
  const ImageFolder held(folder, {.shape = shape, .decoder = read_image});
  const ImageFolder streamed(folder, {.shape = shape, .decoder = read_image, .memory_limit = shape.elements()});
  Batch from_memory, from_files;
  from_files.load(streamed, shuffled(3, 0));
  remove_all(folder / "a");
  from_memory.load(held, shuffled(3, 0));
  EXPECT_EQ(flat(from_memory.samples), flat(from_files.samples));
  EXPECT_ERROR(from_files.load(streamed, std::array<Index, 1>{2}), "turned_5.jpg: cannot be read");
}

TEST_F(PictureFiles, AreGreyOnlyIfAllAre) {
  for (int i = 0; i < 99; ++i) add("a/" + std::to_string(i) + ".png", "grey.png");
  EXPECT_EQ(open().train->sample_shape()[0], 1);
  add("a/last.png", "colour.png");
  EXPECT_EQ(open().train->sample_shape()[0], 3);
}

TEST_F(PictureFiles, AreNeverDroppedSilently) {
  add("a/1.png", "grey.png");
  add("b/Thumbs.db", "");
  EXPECT_ERROR(open(), "b: expected PNG or JPEG files in a class, got none");
  add("b/2.png", "");
  EXPECT_ERROR(open(), "2.png: expected a PNG or JPEG file");
  add("b/1.HEIC", "");
  EXPECT_ERROR(open(), "1.HEIC: expected PNG or JPEG");
  remove_all(folder / "b");
  EXPECT_ERROR(open_data(folder), "takes a decoder");
}

}  // namespace
}  // namespace minicnn
