// Nearest-neighbour upsampling by whole factors, in both layouts. Threaded.
#pragma once

#include <minicnn/framework/base/index.hpp>

namespace minicnn::kernels {

/// The small side's memory as (rows, columns, depth). Row-major planes have a depth of 1.
struct Upsampling {
  Index rows;
  Index columns;
  Index depth;
  Index down;    ///< copies of each row
  Index across;  ///< copies of each column
};

void upsample(const Upsampling& shape, const float* x, float* y);

/// Each dx is the sum of its copies' dy.
void upsample_gradient(const Upsampling& shape, const float* dy, float* dx);

}  // namespace minicnn::kernels
