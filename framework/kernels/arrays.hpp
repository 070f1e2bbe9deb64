// Moving and combining plain arrays of floats. All of it is threaded.
#pragma once

#include <minicnn/framework/base/index.hpp>

#include <cmath>
#include <limits>

namespace minicnn::kernels {

/// The range of a clamping activation: from 0 for ReLU, 0 to 6 for ReLU6. A missing bound is NaN, which
/// no value reaches, not even an infinite one.
struct Bounds {
  float low = std::numeric_limits<float>::quiet_NaN();
  float high = std::numeric_limits<float>::quiet_NaN();
};

void copy(const float* from, float* to, Index count);

/// out = clamp(a + b), and out = a * b. `out` may be `a` or `b`.
void add(const float* a, const float* b, float* out, Index count, Bounds bounds = {});
void multiply(const float* a, const float* b, float* out, Index count);

/// y = clamp(x), and its gradient from y. Both work in place too.
void clamp(const float* x, float* y, Index count, Bounds bounds);
void clamp_gradient(const float* y, const float* dy, float* dx, Index count, Bounds bounds);

/// (matrices, rows, columns) -> (matrices, columns, rows).
void transpose(const float* from, float* to, Index matrices, Index rows, Index columns);

/// One matrix on the calling thread: to[c * to_stride + r] = from[r * from_stride + c].
/// It only moves bits, so it serves any type of four bytes.
void transpose_block(const float* from, Index from_stride, float* to, Index to_stride, Index rows, Index columns);

/// On the calling thread: copies `rows` rows of `width` floats, with `before` zeros in front of each and zeros
/// behind it up to `to_width`.
void pad_rows(const float* from, Index from_stride, float* to, Index to_stride, Index rows, Index before, Index width,
              Index to_width);

/// One level of a loop over two arrays.
struct Loop {
  Index count;
  Index from_step;
  Index to_step;
};

/// On the calling thread: to += from for `length` floats, at each step of three nested loops.
/// `to` needs a vector of slack.
void add_runs(const float* from, float* to, Index length, Loop outer, Loop middle, Loop inner);

}  // namespace minicnn::kernels
