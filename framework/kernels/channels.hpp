// Per-channel arithmetic on a (rows, channels) matrix: the passes of BatchNorm, and the gradient of a bias.
#pragma once

#include <minicnn/framework/base/index.hpp>
#include <minicnn/framework/kernels/arrays.hpp>

namespace minicnn::kernels {

/// y = clamp((x - mean) * scale + shift), with a number per channel in each array.
/// Subtracting first keeps the digits that a large mean would cancel.
struct Affine {
  const float* mean;
  const float* scale;
  const float* shift;
  Bounds bounds = {};
};

struct Matrix {
  Index rows;
  Index channels;
};

void apply_affine(const float* x, Matrix size, const Affine& affine, float* y);

/// dx = g * scale + (x - mean) * slope + offset, where g is dy wherever the affine map's clamp let x through.
/// Without a slope, only the first term.
void affine_gradient(const float* x, const float* dy, Matrix size, const Affine& affine, const float* slope,
                     const float* offset, float* dx);

// Sums run on the calling thread, and add to `sums`.

/// The sum of x: (channels).
void add_sums(const float* x, Matrix size, double* sums);

/// The sums of x and of x squared: (2, channels), accurate enough to subtract for the variance.
void add_moments(const float* x, Matrix size, double* sums);

/// The sums of g and of g * (x - mean): (2, channels).
void add_gradient_sums(const float* x, const float* dy, Matrix size, const Affine& affine, double* sums);

}  // namespace minicnn::kernels
