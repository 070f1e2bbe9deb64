// The single passes that pooling.cpp chooses between and combines.
#pragma once

#include <minicnn/framework/kernels/pooling.hpp>

namespace minicnn::kernels {

enum class Reduction {
  average,
  quick_max,  ///< by the CPU's max instruction; the pass returns false if it may have met a NaN
  exact_max,  ///< by comparisons; writes the argmax if given room for it
};

struct PoolingPass {
  Pooling pooling;
  Reduction reduction;
  AnyOperands operands;
  Argmax* argmax = nullptr;  ///< for float only
};

/// Row-major: a vector holds neighbouring outputs of one row.
bool pool_planes(const PoolingPass& pass);

/// Channels-last float: a vector holds neighbouring channels of one pixel.
bool pool_pixels(const PoolingPass& pass);

/// Float, with the image as the window, in either layout.
bool pool_globally(const PoolingPass& pass);

/// Channels-last: gives each dy to the cell of its window that `argmax` names, or without one shares it evenly.
void spread_pixels(const Pooling& pooling, const float* dy, const Argmax* argmax, float* dx, bool accumulate);

/// Row-major: shares each dy evenly over its plane of `size` cells.
void spread_globally(const float* dy, Index planes, Index size, float* dx);

/// What the windows along one axis read, and what their sums are divided by.
struct AxisWindow {
  Index first;
  Index count;
  Index divisor;
};

inline const AxisWindow* list_windows(const Pooling& pooling, const AxisSweep& axis, AxisWindow* windows) {
  for (Index cell = 0; cell < axis.output; ++cell) {
    const auto [first, count] = axis.cells(cell);
    windows[cell] = {first, count, pooling.divisor(axis, cell)};
  }
  return windows;
}

}  // namespace minicnn::kernels
