// Curves applied to each element of a tensor of any shape. ReLU and ReLU6 are in relu.hpp.
#pragma once

#include <minicnn/framework/layer.hpp>
#include <minicnn/framework/window.hpp>

#include <cstdint>

namespace minicnn {

namespace kernels {
enum class Curve : std::uint8_t;
}

/// What the curves share. A NaN stays one, and an infinite x gives the curve's limit.
class Activation : public Layer {
 public:
  /// The type, and the numbers in config().
  std::string describe() const override;
  Traits traits() const override { return {.needs_output = false, .layouts = Layouts::matching, .per_sample = true}; }

 protected:
  explicit Activation(kernels::Curve curve, float a = 0, float b = 0) : curve_(curve), a_(a), b_(b) {}

  kernels::Curve curve() const { return curve_; }
  float a() const { return a_; }
  float b() const { return b_; }

  Shape infer_shape(const Shape& input) const override { return input; }
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;

 private:
  kernels::Curve curve_;
  float a_;  // the curve's own numbers, if it has any
  float b_;
};

/// y = x above 0, and negative_slope * x elsewhere.
class LeakyReLU : public LayerOf<LeakyReLU, Activation> {
 public:
  explicit LeakyReLU(float negative_slope = 0.01F);
  static LeakyReLU from_config(const Config& config);
  float negative_slope() const { return a(); }
  Config config() const override { return {"LeakyReLU", {{"negative_slope", double{a()}}}}; }
};

/// y = 1 / (1 + e^-x).
class Sigmoid : public LayerOf<Sigmoid, Activation> {
 public:
  Sigmoid();
  static Sigmoid from_config(const Config& /*config*/) { return {}; }
  Config config() const override { return {"Sigmoid"}; }
};

/// y = tanh(x).
class Tanh : public LayerOf<Tanh, Activation> {
 public:
  Tanh();
  static Tanh from_config(const Config& /*config*/) { return {}; }
  Config config() const override { return {"Tanh"}; }
};

/// y = x * sigmoid(x).
class SiLU : public LayerOf<SiLU, Activation> {
 public:
  SiLU();
  static SiLU from_config(const Config& /*config*/) { return {}; }
  Config config() const override { return {"SiLU"}; }
};

struct GeluOptions {
  NamedFields named_fields = {};
  bool approximate = false;  ///< y = x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2
};

/// y = x * (1 + erf(x / sqrt(2))) / 2.
class GELU : public LayerOf<GELU, Activation> {
 public:
  explicit GELU(const GeluOptions& options = {});
  static GELU from_config(const Config& config) { return GELU({.approximate = config.get<bool>("approximate")}); }
  bool approximate() const;
  std::string describe() const override { return approximate() ? "GELU, tanh form" : "GELU"; }
  Config config() const override { return {"GELU", {{"approximate", approximate()}}}; }
};

/// y = slope * x + offset, limited to [0, 1]. The defaults are PyTorch's; ONNX's slope is 0.2.
class Hardsigmoid : public LayerOf<Hardsigmoid, Activation> {
 public:
  explicit Hardsigmoid(float slope = 1.F / 6, float offset = 0.5F);
  static Hardsigmoid from_config(const Config& config);
  float slope() const { return a(); }
  float offset() const { return b(); }
  Config config() const override { return {"Hardsigmoid", {{"slope", double{a()}}, {"offset", double{b()}}}}; }
};

/// y = x * min(max(x + 3, 0), 6) / 6.
class Hardswish : public LayerOf<Hardswish, Activation> {
 public:
  Hardswish();
  static Hardswish from_config(const Config& /*config*/) { return {}; }
  Config config() const override { return {"Hardswish"}; }
};

/// y = x limited to [min, max], either of which may be infinite. As in ReLU6, the gradient at a bound is 0.
class Clamp : public LayerOf<Clamp, Activation> {
 public:
  Clamp(float min, float max);
  static Clamp from_config(const Config& config);
  float min() const { return a(); }
  float max() const { return b(); }
  std::string describe() const override;
  /// An infinite bound is left out, since JSON has no such number.
  Config config() const override;
};

}  // namespace minicnn
