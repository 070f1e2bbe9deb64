// Element-wise curves, softmax and dropout, forward and backward. All of it is threaded.
#pragma once

#include <minicnn/framework/base/index.hpp>

#include <cstdint>

namespace minicnn::kernels {

enum class Curve : std::uint8_t {
  leaky_relu,  ///< a is the slope below 0
  sigmoid,
  tanh,
  silu,
  gelu,
  gelu_tanh,
  hardsigmoid,  ///< a * x + b, limited to [0, 1]
  hardswish,
  clamp,  ///< to [a, b]
};

struct Activation {
  Curve curve;
  float a;
  float b;
};

/// out = f(x), or with `dy`, out = f'(x) * dy. An infinite x gives the curve's limit.
void activate(Activation f, const float* x, const float* dy, float* out, Index count);

/// Memory as (outer, length, inner), normalised along the middle axis.
struct Softmax {
  Index outer;
  Index length;
  Index inner;
  bool logarithm;
};

void softmax(const Softmax& shape, const float* x, float* y);
void softmax_gradient(const Softmax& shape, const float* y, const float* dy, float* dx);

/// Memory as (images, pixels, channels). Row-major memory counts as one pixel.
struct Dropout {
  Index images;
  Index pixels;
  Index channels;
  float probability;
  std::uint64_t key;
};

/// y = x * mask / (1 - probability). An element's mask is a hash of the key and its row-major position,
/// so it is the same in either layout and on any thread, and backward can make it again.
void drop(const Dropout& dropout, const float* x, float* y);

}  // namespace minicnn::kernels
