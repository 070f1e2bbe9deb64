// Max and average pooling, forward and backward, in both layouts. Results hold their input's exact bits
// where the arithmetic allows, so nothing here flushes denormals.
#pragma once

#include <minicnn/framework/base/sweep.hpp>

#include <cstdint>
#include <variant>

namespace minicnn::kernels {

/// Every window must hold a real cell. Adaptive axes need channels-last memory.
struct Pooling {
  Index images;
  Index channels;
  Layout layout;
  Sweep sweep;
  bool count_padding = true;  ///< in an average

  /// Row-major memory is a stack of planes with one channel each.
  Index planes() const { return layout == Layout::row_major ? images * channels : images; }
  Index depth() const { return layout == Layout::row_major ? 1 : channels; }

  /// What a sum along one axis is divided by.
  Index divisor(const AxisSweep& axis, Index cell) const {
    if (!count_padding || axis.adaptive) return axis.cells(cell).count;
    return axis.taps_within(cell, -axis.before, axis.input + axis.after).size();
  }
};

/// The position h * W + w of a maximum in its plane.
using Argmax = std::int32_t;

template <class T>
struct Operands {
  const T* x;
  T* y;
};

using RealOperands = std::variant<Operands<float>, Operands<double>>;
using AnyOperands = std::variant<Operands<float>, Operands<double>, Operands<std::int8_t>, Operands<std::uint8_t>,
                                 Operands<std::int16_t>, Operands<std::uint16_t>, Operands<std::int32_t>,
                                 Operands<std::uint32_t>, Operands<std::int64_t>, Operands<std::uint64_t>>;

/// The first maximum in row order wins, or the last NaN. Types other than float must be row-major.
void max_pool(const Pooling& pooling, AnyOperands operands);
void max_pool(const Pooling& pooling, Operands<float> operands, Argmax* argmax);  // which may be null
void average_pool(const Pooling& pooling, RealOperands operands);

/// Sends each dy to its argmax. With `accumulate` it adds to dx; without, the rest of dx is zero.
void max_pool_gradient(const Pooling& pooling, const float* dy, const Argmax* argmax, float* dx,
                       bool accumulate = false);
void average_pool_gradient(const Pooling& pooling, const float* dy, float* dx);

}  // namespace minicnn::kernels
