// The gradient of a convolution's input when that has too few channels to fill a vector. The product then runs
// along the filter, which gives the gradient of each window, and the windows are added up where they lie.
#pragma once

#include <minicnn/framework/kernels/convolution.hpp>

namespace minicnn::kernels::scattered {

/// It does not depend on the size of the images, so neither do the packed weights.
bool pays(const ConvShape& shape);

/// A row per output channel, in the order (kh, kw, in channels) of a window in channels-last memory.
Index packed_size(const ConvShape& shape);
void pack(const ConvShape& shape, const float* weights, float* packed);

void input_gradient(const ConvShape& shape, const float* packed, Images dy, float* dx);

}  // namespace minicnn::kernels::scattered
