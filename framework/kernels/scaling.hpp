#pragma once

#include <minicnn/framework/base/index.hpp>

namespace minicnn::kernels {

/// An array as (outer, channels, inner). Channels-last images have an `inner` of 1.
struct Blocks {
  Index outer;
  Index channels;
  Index inner;
};

/// y = (x - mean) * scale + shift, with a number per channel in each array. A null mean or shift is zero.
void scale_channels(const float* x, Blocks size, const float* mean, const float* scale, const float* shift, float* y);

}  // namespace minicnn::kernels
