#include <minicnn/layers/detail/normalizer.hpp>

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/layers/detail/sums.hpp>

#include <cmath>

namespace minicnn::detail {

void sum_rows(kernels::Matrix size, double* total, FunctionRef<void(Index, kernels::Matrix, double*)> add) {
  constexpr Index kMostParts = 64;
  const Index parts = std::clamp<Index>(size.rows / 256, 1, kMostParts);
  const PartialSums sums(parts, 2 * size.channels);
  parallel_for(parts, size.rows / parts * size.channels, [&](Index begin, Index end) {
    for (Index part = begin; part < end; ++part) {
      const Index first = size.rows * part / parts;
      add(first, {size.rows * (part + 1) / parts - first, size.channels}, sums.start(part));
    }
  });
  std::copy_n(sums.total(), 2 * size.channels, total);
}

// The state is (mean, scale, shift, 1 / deviation), each a number per channel.
kernels::Affine Normalizer::prepare(const double* moments, Index count, float* state) const {
  const BatchNormOptions& options = norm_.options();
  const bool from_batch = uses_batch();
  if (from_batch && count < 2) fail("{}: expected more than 1 value per channel in training, got 1", norm_.describe());
  const float* const running_mean = norm_.running_mean().data();
  const float* const running_var = norm_.running_var().data();
  const float* const weight = options.affine ? norm_.weight().data() : nullptr;
  const float* const bias = options.affine ? norm_.bias().data() : nullptr;
  Scratch scratch;
  float* const unbiased = scratch.reserve(channels_);
  const auto n = static_cast<double>(count);
  for (Index c = 0; c < channels_; ++c) {
    const double mean = from_batch ? moments[c] / n : running_mean[c];
    const double variance = from_batch ? std::max(moments[channels_ + c] / n - mean * mean, 0.0) : running_var[c];
    const double inverse = 1 / std::sqrt(variance + options.epsilon);
    const double scale = weight != nullptr ? inverse * weight[c] : inverse;
    state[c] = static_cast<float>(mean);
    state[channels_ + c] = static_cast<float>(scale);
    // The shift also takes back what rounding the mean to float32 lost.
    state[2 * channels_ + c] = static_cast<float>((bias != nullptr ? bias[c] : 0) + (state[c] - mean) * scale);
    state[3 * channels_ + c] = static_cast<float>(inverse);
    if (from_batch) unbiased[c] = static_cast<float>(variance * n / (n - 1));
  }
  if (from_batch) {
    constexpr float kOne = 1;
    record_.update_statistic(norm_.running_mean(), 1 - options.momentum, options.momentum, state);
    record_.update_statistic(norm_.running_var(), 1 - options.momentum, options.momentum, unbiased);
    record_.update_statistic(norm_.parameter("num_batches_tracked"), 1, 1, &kOne);
  }
  return affine(state);
}

Normalizer::Correction Normalizer::backward(const float* x, const float* dy, Index rows, Index count,
                                            const float* state, Scratch& scratch, const double* known_sums) const {
  const kernels::Affine map = affine(state);
  Scratch sum_scratch;
  auto* const sums = sum_scratch.reserve<double>(2 * channels_);
  double* const products = sums + channels_;
  if (known_sums != nullptr) {
    std::copy_n(known_sums, 2 * channels_, sums);
  } else {
    sum_rows({rows, channels_}, sums, [&](Index first, kernels::Matrix size, double* part) {
      kernels::add_gradient_sums(x + first * channels_, dy + first * channels_, size, map, part);
    });
  }
  float* const slope = scratch.reserve(2 * channels_);
  float* const offset = slope + channels_;
  for (Index c = 0; c < channels_; ++c) {
    const double inverse = state[3 * channels_ + c];
    products[c] *= inverse;  // now the gradient of the weight
    slope[c] = static_cast<float>(-map.scale[c] * inverse * products[c] / static_cast<double>(count));
    offset[c] = static_cast<float>(-map.scale[c] * sums[c] / static_cast<double>(count));
  }
  if (norm_.options().affine) {
    add_to(products, record_.gradient(norm_.weight()));
    add_to(sums, record_.gradient(norm_.bias()));
  }
  return uses_batch() ? Correction{slope, offset} : Correction{};
}

}  // namespace minicnn::detail
