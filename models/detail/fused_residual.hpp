#pragma once

#include <minicnn/framework/layer.hpp>

#include <memory>

namespace minicnn::detail {

/// For inference: a stand-in for a sum of two branches, and for the `next` layer if that is a ReLU, in which the
/// last convolution of one branch adds the other as it stores. Null if the layers are not of that form.
struct FusedResidual {
  std::shared_ptr<Layer> layer;
  bool covers_next = false;
};
FusedResidual fuse_residual(const AnyLayer& layer, const AnyLayer* next);

}  // namespace minicnn::detail
