// BatchNorm's arithmetic on its per-channel numbers, for the layer and for the fused block that replaces it.
#pragma once

#include <minicnn/framework/kernels/channels.hpp>
#include <minicnn/layers/batch_norm.hpp>

namespace minicnn::detail {

class Normalizer {
 public:
  /// Floats of state per channel, to be kept from forward to backward.
  static constexpr Index kState = 4;

  Normalizer(const BatchNorm& norm, Record& record, kernels::Bounds bounds = {})
      : norm_(norm), record_(record), bounds_(bounds), channels_(norm.channels()) {}

  bool uses_batch() const { return record_.training() && !norm_.running_mean().frozen(); }

  /// Fills `state` and gives the map from x to y. If uses_batch(), `moments` are the sums of add_moments over
  /// `count` values per channel, and the running statistics are told of them.
  kernels::Affine prepare(const double* moments, Index count, float* state) const;

  kernels::Affine affine(const float* state) const {
    return {state, state + channels_, state + 2 * channels_, bounds_};
  }

  /// The part of dx that comes through the batch's statistics: (x - mean) * slope + offset. Null without them.
  struct Correction {
    const float* slope = nullptr;
    const float* offset = nullptr;
  };

  /// Adds the gradients of the weight and the bias, given dy and x (which may be only the pooled cells
  /// of the `count` values per channel). `known_sums` spares it add_gradient_sums.
  Correction backward(const float* x, const float* dy, Index rows, Index count, const float* state, Scratch& scratch,
                      const double* known_sums = nullptr) const;

 private:
  const BatchNorm& norm_;
  Record& record_;
  kernels::Bounds bounds_;
  Index channels_;
};

/// Sums over a (rows, channels) matrix on all threads: `add(first_row, size, sums)` fills (2, channels).
void sum_rows(kernels::Matrix size, double* total, FunctionRef<void(Index, kernels::Matrix, double*)> add);

}  // namespace minicnn::detail
