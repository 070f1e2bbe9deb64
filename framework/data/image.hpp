// Pictures in memory, and a folder of them as a dataset. Decoding them takes the target minicnn::images.
#pragma once

#include <minicnn/framework/data/dataset.hpp>

#include <filesystem>
#include <functional>

namespace minicnn {

struct Image {
  Index height = 0;
  Index width = 0;
  Index channels = 0;                     ///< 1 for grey, 3 for RGB
  std::vector<std::uint8_t> pixels = {};  ///< (height, width, channels)
};

/// Reads a file, upright. It may shrink a picture as long as both sides stay at least `enough`, unless that is 0.
using ImageDecoder = std::function<Image(const std::filesystem::path& path, Index enough)>;

/// The picture stretched or shrunk to `shape` (C, H, W), as planes. Shrinking averages, so it does not alias.
/// Colour becomes grey by its luma, and grey becomes three equal channels.
void fit_image(const Image& image, const Shape& shape, std::uint8_t* planes);

/// A picture file as a sample of `shape`, exactly as an ImageFolder gives it.
Tensor load_image(const std::filesystem::path& path, const Shape& shape, const ImageDecoder& decoder);

struct DataOptions {
  NamedFields named_fields = {};
  /// Of each sample. Images (C, H, W) are resized to it. If it is empty, and wherever it has a 0, the data decides.
  Shape shape = {};
  ImageDecoder decoder = {};            ///< for a folder of pictures: `read_image` from minicnn::images
  Index memory_limit = Index{2} << 30;  ///< in bytes; a folder's pictures past it are decoded at each read
};

/// A folder per class, with PNG and JPEG files at any depth in it. Unless the options say otherwise, samples have
/// the pictures' median size, at most 64 a side, and one channel if all are grey.
class ImageFolder : public Dataset {
 public:
  ImageFolder(const std::filesystem::path& folder, const DataOptions& options);

  Index size() const override { return std::ssize(files_); }
  Shape sample_shape() const override { return shape_; }
  std::vector<std::string> classes() const override { return classes_; }
  std::int64_t label(Index sample) const override;
  void read(Index sample, View to) const override;

 private:
  void add_pictures(const std::filesystem::path& folder, Index depth);
  Shape typical_shape() const;
  bool hold(Index memory_limit, bool only_grey);

  ImageDecoder decoder_;
  Shape shape_;
  std::vector<std::string> classes_;
  std::vector<std::string> files_;
  std::vector<std::int64_t> labels_;
  std::vector<std::uint8_t> held_;  // the first samples
};

}  // namespace minicnn
