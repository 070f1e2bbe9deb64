// Labelled samples, and the ways to select and batch them.
#pragma once

#include <minicnn/framework/data/raw_array.hpp>
#include <minicnn/framework/window.hpp>

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace minicnn {

/// Samples of one shape, each with a class. Implement these five functions to train on anything.
class Dataset {
 public:
  static constexpr Index kMaxClasses = 100'000;

  virtual ~Dataset() = default;

  virtual Index size() const = 0;

  /// Without a batch axis: (C, H, W) for images.
  virtual Shape sample_shape() const = 0;

  virtual std::vector<std::string> classes() const = 0;

  /// A position in classes().
  virtual std::int64_t label(Index sample) const = 0;

  /// Writes one sample, row-major. Pixels run from 0 to 1. Called from many threads at once.
  virtual void read(Index sample, View to) const = 0;
};

/// Samples (N, ...) in memory. 8-bit ones stay so until they are read, which divides them by 255.
/// Without names, the classes are "0" up to the largest label.
class ArrayDataset : public Dataset {
 public:
  ArrayDataset(RawArray samples, Labels labels, std::vector<std::string> classes = {});

  template <Expression E>
  ArrayDataset(const E& samples, Labels labels, std::vector<std::string> classes = {})
      : ArrayDataset(as_raw(samples), std::move(labels), std::move(classes)) {}

  Index size() const override { return samples_.shape[0]; }
  Shape sample_shape() const override { return samples_.shape.without_batch(); }
  std::vector<std::string> classes() const override { return classes_; }
  std::int64_t label(Index sample) const override;
  void read(Index sample, View to) const override;

  bool holds_bytes() const { return samples_.type == ElementType::uint8; }

 private:
  template <class E>
  static RawArray as_raw(const E& samples) {
    if constexpr (std::same_as<typename E::value_type, std::uint8_t>) {
      return {ElementType::uint8, samples.shape(), {samples.begin(), samples.end()}};
    } else {
      return RawArray::of(samples);
    }
  }

  RawArray samples_;
  Labels labels_;
  std::vector<std::string> classes_;
};

/// Some samples of another dataset, which must outlive it.
class Subset : public Dataset {
 public:
  Subset(const Dataset& whole, std::vector<Index> samples);
  Subset(const Dataset&&, std::vector<Index>) = delete;

  /// All samples, with their labels renumbered as positions in `classes`. It is an error if a name is not there.
  static Subset with_classes(const Dataset& whole, const std::vector<std::string>& classes);
  static Subset with_classes(const Dataset&&, const std::vector<std::string>&) = delete;

  /// Samples `begin` up to `end`.
  static Subset range(const Dataset& whole, Index begin, Index end);
  static Subset range(const Dataset&&, Index, Index) = delete;

  Index size() const override { return std::ssize(samples_); }
  Shape sample_shape() const override { return whole_->sample_shape(); }
  std::vector<std::string> classes() const override { return classes_; }
  std::int64_t label(Index sample) const override;
  void read(Index sample, View to) const override;

 private:
  const Dataset* whole_;
  std::vector<Index> samples_;
  std::vector<std::string> classes_;
  std::vector<std::int64_t> renumbered_;  // empty if the labels stay
};

/// The numbers of each class's samples. It is an error if a label is not one of the classes.
std::vector<std::vector<Index>> samples_by_class(const Dataset& data);

struct Split {
  Subset train;
  Subset validation;
};

/// Sets aside a random `share` of each class, but never its last sample. Both parts come class by class, so it
/// makes no difference how the classes were interleaved.
Split split_off_validation(const Dataset& data, double share, std::uint64_t seed = 0);
Split split_off_validation(const Dataset&&, double, std::uint64_t = 0) = delete;

struct ChannelStatistics {
  std::vector<float> mean;
  std::vector<float> deviation;  ///< 1 for a channel that is constant
};

/// Of each channel, over at most 4096 samples that are spread evenly through the classes.
ChannelStatistics channel_statistics(const Dataset& data);

/// Random changes to training images (C, H, W).
struct Augmentation {
  NamedFields named_fields = {};
  bool flip = false;  ///< mirrors half the images, left to right
  Index crop = 0;     ///< pads each side with this many zeros, and crops back to size at a random place
};

struct Batch {
  Tensor samples;
  Labels labels;

  /// Reads the samples with these numbers in parallel, into the same memory if the shape allows.
  /// What augmentation does to a sample depends on `seed` and the sample's number alone.
  void load(const Dataset& data, std::span<const Index> numbers, const Augmentation& augmentation = {},
            std::uint64_t seed = 0);
};

/// 0 up to `count` in an order that depends on the seed alone.
std::vector<Index> shuffled(Index count, std::uint64_t seed);

}  // namespace minicnn
