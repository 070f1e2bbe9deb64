#pragma once

#include <minicnn/layers/batch_norm.hpp>
#include <minicnn/layers/conv2d.hpp>
#include <minicnn/layers/pooling_base.hpp>
#include <minicnn/layers/relu.hpp>

namespace minicnn::detail {

/// Conv2D, then optionally BatchNorm, ReLU and max pooling, as one step that finishes each chunk of images
/// while it is in the cache.
///
/// Pooling is done straight after the convolution, and the others on what is left. That gives the same result
/// because they never reverse the order of two values: the BatchNorm's weights must all be positive.
struct ConvBlock {
  const Conv2D& conv;
  const BatchNorm* norm = nullptr;
  const Rectifier* rectifier = nullptr;
  const MaxPooling* pool = nullptr;
  /// In inference, without norm and pool: a channels-last shortcut, added before the rectifier.
  const float* addend = nullptr;

  Traits traits() const;
  void forward(ConstView x, View y, Record& record) const;
  void backward(const Backward& pass, Record& record) const;
};

}  // namespace minicnn::detail
