#pragma once

#include <minicnn/framework/kernels/channels.hpp>
#include <minicnn/layers/batch_norm.hpp>
#include <minicnn/layers/conv2d.hpp>
#include <minicnn/layers/pooling_base.hpp>
#include <minicnn/layers/relu.hpp>

namespace minicnn::detail {

/// In training, a block with a BatchNorm leaves its last pass to the block behind it, which runs it on each chunk
/// as it reads it. The normalised tensor is then neither written nor kept, and backward reads one tensor fewer.
struct Handover {
  kernels::Affine affine = {};            ///< forward: what is still to be done to the first block's output
  const double* gradient_sums = nullptr;  ///< backward: add_gradient_sums of that output, if the second block took them
};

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
  /// Shared with the blocks in front and behind. The tensor between two such blocks is channels-last, and kept.
  Handover* from = nullptr;
  Handover* to = nullptr;

  Traits traits() const;
  void forward(ConstView x, View y, Record& record) const;
  void backward(const Backward& pass, Record& record) const;
};

}  // namespace minicnn::detail
