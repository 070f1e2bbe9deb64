#pragma once

#include <minicnn/framework/layer.hpp>

#include <memory>

namespace minicnn {

/// A frozen copy of a model, for deployment: BatchNorm is folded into the convolutions, weights are packed once,
/// and a few images at a time go through many layers while they are in the cache.
///
/// Later changes to the model do not reach it. Any number of threads may call one Predictor. After a thread's
/// first call with a shape, its calls into a buffer allocate nothing.
class Predictor {
 public:
  explicit Predictor(const Layer& model);

  Tensor operator()(const Input& x) const { return (*model_)(x); }
  void operator()(const Input& x, const Output& y) const { (*model_)(x, y); }

  Shape output_shape(const Shape& input) const { return model_->output_shape(input); }

 private:
  std::shared_ptr<const Layer> model_;
};

}  // namespace minicnn
