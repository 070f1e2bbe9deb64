// The textbook operators: plain loops in float64, as the oracle for the fast kernels and for your own layers.
// Images are (N, C, H, W). A Sweep comes from Window::over.
#pragma once

#include <minicnn/framework/base/sweep.hpp>
#include <minicnn/framework/tensor.hpp>

namespace minicnn::testing {

using Exact = xt::xarray<double>;

/// ||got - expected|| / ||expected||. It is infinite if the shapes differ, or if NaNs and infinities do not
/// stand in the same places.
double relative_error(const Exact& got, const Exact& expected);

namespace reference {

struct Gradients {
  Exact x;
  Exact weight;
  Exact bias;
};

Exact conv_2d(const Exact& x, const Exact& weight, const Exact& bias, const Sweep& sweep);
Gradients conv_2d_gradients(const Exact& x, const Exact& weight, const Exact& dy, const Sweep& sweep);

/// The position h * W + w of each window's first maximum, or its last NaN.
Indices argmax_2d(const Exact& x, const Sweep& sweep);

/// The cells of x that `indices` name, and the gradient of that.
Exact gather_2d(const Exact& x, const Indices& indices);
Exact scatter_2d(const Exact& dy, const Indices& indices, const Shape& input);

Exact avg_pool_2d(const Exact& x, const Sweep& sweep, bool count_include_pad);
Exact avg_pool_2d_gradient(const Exact& dy, const Sweep& sweep, bool count_include_pad);

/// With the batch's own statistics, for x of (N, C, ...).
Exact batch_norm(const Exact& x, const Exact& weight, const Exact& bias, double epsilon);
Gradients batch_norm_gradients(const Exact& x, const Exact& weight, const Exact& dy, double epsilon);

}  // namespace reference
}  // namespace minicnn::testing
