#include <minicnn/layers/scaling.hpp>

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/kernels/scaling.hpp>

#include <cmath>

namespace minicnn {
namespace {

// How the numbers of a tensor of `shape`, which starts at `axis`, repeat over the memory of `x`.
kernels::Blocks blocks_of(ConstView x, const Shape& shape, Index axis) {
  const Index channels = shape.elements();
  if (channels == 1) return {x.shape().rank() > 0 ? x.shape()[0] : 1, 1, x.shape().elements_from(1)};
  const Index inner = x.layout() == Layout::channels_last ? 1 : x.shape().elements_from(axis + shape.rank());
  return {x.size() / (channels * inner), channels, inner};
}

Parameter constant_list(const std::vector<float>& values) {
  Tensor tensor = uninitialized({values.size()});
  std::ranges::copy(values, tensor.data());
  return Parameter(std::move(tensor), Parameter::Kind::statistic);
}

}  // namespace

Normalize::Normalize(const std::vector<float>& mean, const std::vector<float>& deviation) {
  if (mean.empty() || mean.size() != deviation.size()) {
    fail("Normalize: expected a mean and a std per channel, got {} and {}", mean.size(), deviation.size());
  }
  for (std::size_t c = 0; c < mean.size(); ++c) {
    if (!std::isfinite(mean[c]) || !std::isnormal(deviation[c])) {
      fail("Normalize: expected a finite mean and a finite std other than 0, got {} and {}", mean[c], deviation[c]);
    }
  }
  add_parameter("mean", constant_list(mean));
  add_parameter("std", constant_list(deviation));
}

Normalize Normalize::from_config(const Config& config) {
  const Index channels = Shape{config.get<Index>("channels")}.elements();
  return {std::vector<float>(channels, 0), std::vector<float>(channels, 1)};
}

std::string Normalize::describe() const { return fmt::format("Normalize {}", channels()); }

Traits Normalize::traits() const {
  return {.needs_input = false, .needs_output = false, .layouts = Layouts::matching, .per_sample = true};
}

Shape Normalize::infer_shape(const Shape& input) const {
  if (channels() > 1 && (input.rank() < 2 || input[1] != channels())) {
    fail("expected a batch (N, {}, ...), got {}", channels(), input);
  }
  return input;
}

void Normalize::divide(ConstView x, const float* means, View y) const {
  Scratch scratch;
  float* const scales = scratch.reserve(channels());
  std::ranges::transform(ConstView(deviation().value()), scales, [](float value) { return 1 / value; });
  kernels::scale_channels(x.data(), blocks_of(x, mean().shape(), 1), means, scales, nullptr, y.data());
}

void Normalize::compute(ConstView x, View y, Record& /*record*/) const { divide(x, mean().data(), y); }
void Normalize::compute_gradients(const Backward& pass, Record& /*record*/) const { divide(pass.dy, nullptr, pass.dx); }

ScaleShift::ScaleShift(const Shape& shape, const ScaleShiftOptions& options) : options_(options) {
  if (shape.elements() == 0 || options.axis < 1 || options.axis >= Shape::kMaxRank) {
    fail("ScaleShift: expected some numbers, on axes after the batch, got {} at axis {}", shape, options.axis);
  }
  const auto kind = options.learned ? Parameter::Kind::weight : Parameter::Kind::statistic;
  add_parameter("weight", Parameter(filled(shape, 1), kind));
  add_parameter("bias", Parameter(filled(shape, 0), kind));
}

ScaleShift ScaleShift::from_config(const Config& config) {
  return ScaleShift(config.get<std::vector<Index>>("shape"),
                    {.axis = config.get<Index>("axis"), .learned = config.get<bool>("learned")});
}

Config ScaleShift::config() const {
  const Shape& shape = weight().shape();
  return {"ScaleShift",
          {{"shape", std::vector(shape.begin(), shape.end())}, {"axis", options_.axis}, {"learned", options_.learned}}};
}

std::string ScaleShift::describe() const {
  if (weight().shape().rank() == 0) return "ScaleShift";
  return fmt::format("ScaleShift {} at axis {}", weight().shape(), options_.axis);
}

Traits ScaleShift::traits() const {
  const bool per_channel = weight().shape().rank() == 0 || (weight().shape().rank() == 1 && options_.axis == 1);
  return {.needs_input = options_.learned,
          .needs_output = false,
          .can_skip_dx = true,
          .layouts = per_channel ? Layouts::matching : Layouts::row_major,
          .per_sample = true};
}

Shape ScaleShift::infer_shape(const Shape& input) const {
  const Shape& shape = weight().shape();
  if (shape.rank() > 0 && (options_.axis + shape.rank() > input.rank() ||
                           !std::equal(shape.begin(), shape.end(), input.begin() + options_.axis))) {
    fail("expected a batch with {} from axis {} on, got {}", shape, options_.axis, input);
  }
  return input;
}

void ScaleShift::compute(ConstView x, View y, Record& /*record*/) const {
  kernels::scale_channels(x.data(), blocks_of(x, weight().shape(), options_.axis), nullptr, weight().data(),
                          bias().data(), y.data());
}

void ScaleShift::compute_gradients(const Backward& pass, Record& record) const {
  const kernels::Blocks size = blocks_of(pass.dy, weight().shape(), options_.axis);
  if (pass.dx) kernels::scale_channels(pass.dy.data(), size, nullptr, weight().data(), nullptr, pass.dx.data());
  if (!weight().trainable() && !bias().trainable()) return;
  const View dweight = record.gradient(weight());
  const View dbias = record.gradient(bias());
  constexpr Index kGroup = 16;  // channels that share a cache line when they come last
  parallel_for(divide_up(size.channels, kGroup), 2 * kGroup * size.outer * size.inner, [&](Index begin, Index end) {
    for (Index first = begin * kGroup; first < end * kGroup; first += kGroup) {
      const Index count = std::min(kGroup, size.channels - first);
      std::array<double, kGroup> products{}, sums{};
      for (Index block = 0; block < size.outer; ++block) {
        Index at = (block * size.channels + first) * size.inner;
        for (Index c = 0; c < count; ++c) {
          for (const Index last = at + size.inner; at < last; ++at) {
            products[c] += double{pass.dy[at]} * pass.x[at];
            sums[c] += pass.dy[at];
          }
        }
      }
      for (Index c = 0; c < count; ++c) {
        dweight[first + c] += static_cast<float>(products[c]);
        dbias[first + c] += static_cast<float>(sums[c]);
      }
    }
  });
}

}  // namespace minicnn
