#pragma once

#include <minicnn/framework/layer.hpp>

namespace minicnn {

/// A layer with a weight and perhaps a bias: what Linear and the convolutions share.
class Weighted : public Layer {
 public:
  const Parameter& weight() const { return parameter("weight"); }

  /// It is an error if there is none.
  const Parameter& bias() const { return parameter("bias"); }
  bool has_bias() const { return has_bias_; }

 protected:
  /// Registers a weight, and a bias if `biases` is above 0. As in PyTorch, both are uniform within
  /// 1 / sqrt(fan in), which is the size of the weight without its first axis.
  void add_random_weights(const Shape& weight, Index biases);
  void add_weights(Tensor weight, std::optional<Tensor> bias);

 private:
  bool has_bias_ = false;
};

}  // namespace minicnn
