#pragma once

#include <minicnn/framework/kernels/pooling.hpp>
#include <minicnn/layers/detail/convolver.hpp>
#include <minicnn/layers/detail/normalizer.hpp>
#include <minicnn/layers/detail/sums.hpp>

namespace minicnn::detail {

/// A 1x1 convolution that widens x into z, of which global max pooling keeps one pixel per channel, as in PointNet.
/// z is never stored: forward makes it in strips that stay in the cache, and backward does without it.
class PointwiseMax {
 public:
  static bool pays(const kernels::ConvShape& shape, const Sweep& pooling);

  /// x is channels-last.
  PointwiseMax(ConstView x, const Parameter& weight)
      : x_(x), weight_(weight), in_(x.shape()[1]), out_(weight.shape()[0]), pixels_(x.shape().elements_from(2)) {}

  /// `maxima` and `argmax` are (images, channels), and `moments` has a part per image. The last two may be null.
  void forward(const float* bias, float* maxima, kernels::Argmax* argmax, const PartialSums* moments) const;

  /// dz is `gradient` at the argmax, plus a BatchNorm's `correction` everywhere. Writes dx (channels-last) and
  /// adds to the weight's gradient, where they have memory.
  void backward(const float* gradient, const kernels::Argmax* argmax, Normalizer::Correction correction, View dx,
                View weight_gradient) const;

 private:
  const float* centred(Scratch& scratch) const;
  void correct(const float* centred_x, Normalizer::Correction correction, View dx, View weight_gradient) const;

  ConstView x_;
  const Parameter& weight_;
  Index in_;
  Index out_;
  Index pixels_;
};

}  // namespace minicnn::detail
