// Kernels of their own for the usual depthwise convolutions, which do too little arithmetic to repay a padded copy.
#pragma once

#include <minicnn/framework/kernels/convolution.hpp>

namespace minicnn::kernels {

/// Whether it is depthwise, with a window that is 3 or 5 wide and undilated, at a stride of 1 or 2 along the rows.
inline bool has_depthwise_kernel(const ConvShape& shape) {
  const AxisSweep& columns = shape.sweep.columns;
  return shape.depthwise() && (columns.kernel == 3 || columns.kernel == 5) && columns.dilation == 1 &&
         columns.stride <= 2;
}

/// Whether at most half a window lies in the padding at each end, which is all that the unrolled blocks check for.
inline bool has_little_padding(const AxisSweep& columns) {
  return std::max(columns.before, columns.reach() - columns.before - columns.input) <= columns.kernel / 2;
}

/// Channels-last, with the weights packed as (taps, channels).
void convolve_depthwise(const Sweep& sweep, Index channels, const float* packed, Images x, float* y,
                        const Epilogue& epilogue);

/// Both gradients in one pass over dy. The sums are (taps, channels).
void depthwise_gradients(const Sweep& sweep, Index channels, const float* packed, const Gradients& pass);

/// Whether the window is 3x3 and keeps the image's size.
inline bool has_depthwise_plane_kernel(const Sweep& sweep) {
  const auto fits = [](const AxisSweep& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.before == 1 && axis.after == 1;
  };
  return fits(sweep.rows) && fits(sweep.columns);
}

/// Row-major, with the weights as they are.
void convolve_depthwise_planes(const Sweep& sweep, Index channels, const float* weights, Images x, float* y,
                               const Epilogue& epilogue);

}  // namespace minicnn::kernels
