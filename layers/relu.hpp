#pragma once

#include <minicnn/framework/layer.hpp>

namespace minicnn {

/// What ReLU and ReLU6 share: y is x limited to a range. A convolution in front applies it as it stores.
class Rectifier : public Layer {
 public:
  /// The upper bound, or NaN if there is none.
  virtual float ceiling() const = 0;

  Traits traits() const override { return {.needs_input = false, .layouts = Layouts::matching, .per_sample = true}; }
  Config config() const override { return {describe()}; }

 protected:
  Shape infer_shape(const Shape& input) const override { return input; }
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;
};

/// y = max(x, 0).
class ReLU : public LayerOf<ReLU, Rectifier> {
 public:
  static ReLU from_config(const Config& /*config*/) { return {}; }
  float ceiling() const override { return std::numeric_limits<float>::quiet_NaN(); }
  std::string describe() const override { return "ReLU"; }
};

/// y = min(max(x, 0), 6).
class ReLU6 : public LayerOf<ReLU6, Rectifier> {
 public:
  static ReLU6 from_config(const Config& /*config*/) { return {}; }
  float ceiling() const override { return 6; }
  std::string describe() const override { return "ReLU6"; }
};

}  // namespace minicnn
