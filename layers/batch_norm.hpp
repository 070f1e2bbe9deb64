#pragma once

#include <minicnn/framework/layer.hpp>
#include <minicnn/framework/window.hpp>

namespace minicnn {

struct BatchNormOptions {
  NamedFields named_fields = {};
  float epsilon = 1e-5F;
  float momentum = 0.1F;  ///< the share of a batch in the running statistics
  bool affine = true;     ///< whether there are a weight and a bias
};

/// y = (x - mean) / sqrt(variance + epsilon) * weight + bias, per channel of (N, C), (N, C, L) or (N, C, H, W).
///
/// Training uses the batch's mean and variance, and the optimizer's step then moves the running ones.
/// Inference uses the running ones, and so does training while running_mean() is frozen.
class BatchNorm : public LayerOf<BatchNorm> {
 public:
  explicit BatchNorm(Index channels, const BatchNormOptions& options = {});
  static BatchNorm from_config(const Config& config);

  Index channels() const { return channels_; }
  const BatchNormOptions& options() const { return options_; }
  const Parameter& weight() const { return parameter("weight"); }
  const Parameter& bias() const { return parameter("bias"); }
  const Parameter& running_mean() const { return parameter("running_mean"); }
  const Parameter& running_var() const { return parameter("running_var"); }

  std::string describe() const override;
  Traits traits() const override;
  Config config() const override;

 protected:
  Shape infer_shape(const Shape& input) const override;
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;

 private:
  Index channels_;
  BatchNormOptions options_;
};

using BatchNorm1D = BatchNorm;
using BatchNorm2D = BatchNorm;

}  // namespace minicnn
