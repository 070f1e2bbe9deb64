#include <minicnn/framework/data/dataset.hpp>

#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/data/detail/samples.hpp>
#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/kernels/pixels.hpp>
#include <minicnn/framework/random.hpp>

#include <fmt/ranges.h>

#include <cmath>
#include <cstring>
#include <numeric>
#include <unordered_map>

namespace minicnn {
namespace {

// to[c, i, j] = from[c, i + down, j + right], mirrored if asked, and zero outside the image.
void shift_image(ConstView from, Index down, Index right, bool mirror, View to) {
  const Index height = from.shape()[1], width = from.shape()[2];
  const Index first = std::clamp<Index>(-right, 0, width), last = std::clamp<Index>(width - right, 0, width);
  std::ranges::fill(to, 0.0F);
  for (Index row = 0; first < last && row < from.shape()[0] * height; ++row) {
    if (const Index source = row % height + down; source < 0 || source >= height) continue;
    const std::span<const float> kept(&from[(row + down) * width + first + right], last - first);
    if (mirror) {
      std::ranges::reverse_copy(kept, &to[row * width + width - last]);
    } else {
      std::ranges::copy(kept, &to[row * width + first]);
    }
  }
}

}  // namespace

void detail::expect_sample(const Dataset& data, Index sample) {
  if (sample < 0 || sample >= data.size()) fail("expected one of {} samples, got number {}", data.size(), sample);
}

void detail::pixels_to_floats(const std::uint8_t* pixels, View to) {
  kernels::widen_bytes(pixels, to.data(), to.size(), 1.0F / 255, false);
}

ArrayDataset::ArrayDataset(RawArray samples, Labels labels, std::vector<std::string> classes)
    : samples_(std::move(samples)), labels_(std::move(labels)), classes_(std::move(classes)) {
  samples_.expect_whole();
  const Shape& shape = samples_.shape;
  if (shape.rank() < 2 || shape.elements() == 0) fail("expected samples (N, ...) that are not empty, got {}", shape);
  if (Shape(labels_.shape()) != Shape{shape[0]}) {
    fail("expected a label for each of {} samples, got labels of shape {}", shape[0], Shape(labels_.shape()));
  }
  if (!holds_bytes() && samples_.type != ElementType::float32) samples_ = RawArray::of(samples_.as());
  const auto [lowest, highest] = std::ranges::minmax(std::span(labels_.data(), labels_.size()));
  const Index limit = classes_.empty() ? kMaxClasses : std::ssize(classes_);
  if (lowest < 0 || highest >= limit) fail("expected labels from 0 to {}, got {} to {}", limit - 1, lowest, highest);
  while (std::ssize(classes_) <= highest) classes_.push_back(std::to_string(classes_.size()));
}

std::int64_t ArrayDataset::label(Index sample) const {
  detail::expect_sample(*this, sample);
  return labels_.data()[sample];
}

void ArrayDataset::read(Index sample, View to) const {
  detail::expect_sample(*this, sample);
  expect_same_shape(sample_shape(), to.shape());
  if (holds_bytes()) return detail::pixels_to_floats(&samples_.bytes[sample * to.size()], to);
  std::memcpy(to.data(), &samples_.bytes[sample * to.size() * sizeof(float)], to.size() * sizeof(float));
}

Subset::Subset(const Dataset& whole, std::vector<Index> samples)
    : whole_(&whole), samples_(std::move(samples)), classes_(whole.classes()) {
  for (const Index sample : samples_) detail::expect_sample(whole, sample);
}

Subset Subset::range(const Dataset& whole, Index begin, Index end) {
  if (begin < 0 || begin > end || end > whole.size()) {
    fail("expected a range within {} samples, got {} up to {}", whole.size(), begin, end);
  }
  std::vector<Index> samples(end - begin);
  std::iota(samples.begin(), samples.end(), begin);
  return {whole, std::move(samples)};
}

Subset Subset::with_classes(const Dataset& whole, const std::vector<std::string>& classes) {
  Subset result = range(whole, 0, whole.size());
  if (result.classes_ == classes) return result;
  std::unordered_map<std::string_view, Index> positions;
  for (Index i = 0; i < std::ssize(classes); ++i) positions.emplace(classes[i], i);
  for (const std::string& name : result.classes_) {
    if (!positions.contains(name)) {
      const std::span shown(classes.data(), std::min<std::size_t>(classes.size(), 20));
      fail("expected only the classes {}{}, got '{}'", fmt::join(shown, ", "), classes.size() > 20 ? ", ..." : "",
           name);
    }
    result.renumbered_.push_back(positions.at(name));
  }
  result.classes_ = classes;
  return result;
}

std::int64_t Subset::label(Index sample) const {
  detail::expect_sample(*this, sample);
  const std::int64_t original = whole_->label(samples_[sample]);
  return original < 0 || original >= std::ssize(renumbered_) ? original : renumbered_[original];
}

void Subset::read(Index sample, View to) const {
  detail::expect_sample(*this, sample);
  whole_->read(samples_[sample], to);
}

std::vector<std::vector<Index>> samples_by_class(const Dataset& data) {
  std::vector<std::vector<Index>> groups(data.classes().size());
  for (Index sample = 0; sample < data.size(); ++sample) {
    const std::int64_t label = data.label(sample);
    if (label < 0 || label >= std::ssize(groups)) {
      fail("sample {}: expected a label from 0 to {}, got {}", sample, std::ssize(groups) - 1, label);
    }
    groups[label].push_back(sample);
  }
  return groups;
}

std::vector<Index> shuffled(Index count, std::uint64_t seed) {
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), 0);
  Random random(seed);
  for (Index i = count - 1; i > 0; --i) std::swap(order[i], order[random.below(i + 1)]);
  return order;
}

Split split_off_validation(const Dataset& data, double share, std::uint64_t seed) {
  if (!(share >= 0 && share < 1)) fail("expected a validation share from 0 to below 1, got {}", share);
  std::vector<Index> train, validation;
  Random random(seed);
  for (const std::vector<Index>& group : samples_by_class(data)) {
    const Index count = std::ssize(group);
    const Index aside = std::min<Index>(std::lround(share * static_cast<double>(count)), count - 1);
    const std::vector<Index> ranks = shuffled(count, random.next());
    for (Index i = 0; i < count; ++i) (ranks[i] < aside ? validation : train).push_back(group[i]);
  }
  return {{data, std::move(train)}, {data, std::move(validation)}};
}

ChannelStatistics channel_statistics(const Dataset& data) {
  const Subset ordered = split_off_validation(data, 0).train;
  const Shape shape = data.sample_shape();
  if (data.size() == 0 || shape.rank() == 0 || shape.elements() == 0) fail("expected samples to measure, got none");
  const Index samples = std::min<Index>(data.size(), 4096), channels = shape[0], plane = shape.elements_from(1);
  std::vector<double> sums(samples * channels), squares(samples * channels);
  parallel_for(samples, detail::kCostOfSample, [&](Index begin, Index end) {
    Tensor sample = uninitialized(shape);
    for (Index i = begin * channels; i < end * channels; ++i) {
      if (i % channels == 0) ordered.read(i / channels * data.size() / samples, sample);
      const float* const values = sample.data() + i % channels * plane;
      sums[i] = std::accumulate(values, values + plane, 0.0);
      squares[i] = std::accumulate(values, values + plane, 0.0, [](double sum, double x) { return sum + x * x; });
    }
  });
  ChannelStatistics statistics;
  for (Index c = 0; c < channels; ++c) {
    double mean = 0, square = 0;
    for (Index i = c; i < samples * channels; i += channels) {
      mean += sums[i] / static_cast<double>(samples * plane);
      square += squares[i] / static_cast<double>(samples * plane);
    }
    const double variance = square - mean * mean;
    statistics.mean.push_back(static_cast<float>(mean));
    statistics.deviation.push_back(variance > 1e-10 * square ? static_cast<float>(std::sqrt(variance)) : 1);
  }
  return statistics;
}

void Batch::load(const Dataset& data, std::span<const Index> numbers, const Augmentation& augmentation,
                 std::uint64_t seed) {
  const Shape shape = data.sample_shape();
  const Index count = std::ssize(numbers), crop = augmentation.crop;
  const bool augments = augmentation.flip || crop != 0;
  if (augments && (shape.rank() != 3 || crop < 0 || crop >= std::max(shape[1], shape[2]))) {
    fail("augmentation: expected images (C, H, W) and a crop from 0 to below their size, got {} and {}", shape, crop);
  }
  const View all = Output(samples).prepare(shape.with_batch(count), {});
  if (Shape(labels.shape()) != Shape{count}) labels = uninitialized<std::int64_t>({count});
  parallel_for(count, detail::kCostOfSample, [&](Index begin, Index end) {
    Scratch scratch;
    for (Index i = begin; i < end; ++i) {
      detail::expect_sample(data, numbers[i]);
      const View place = all.samples(i, 1).reshaped(shape);
      const View plain = augments ? View(scratch.reserve(place.size()), shape) : place;
      labels.data()[i] = data.label(numbers[i]);
      data.read(numbers[i], plain);
      if (!augments) continue;
      Random random(seed, numbers[i]);
      const Index down = random.below(2 * crop + 1) - crop, right = random.below(2 * crop + 1) - crop;
      shift_image(plain, down, right, augmentation.flip && random.below(2) == 1, place);
    }
  });
}

}  // namespace minicnn
