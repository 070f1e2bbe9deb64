// Layers that scale and shift each channel.
#pragma once

#include <minicnn/framework/layer.hpp>
#include <minicnn/framework/window.hpp>

#include <vector>

namespace minicnn {

/// y = (x - mean) / std per channel of (N, C, ...), with constants. One mean and one std serve any number of channels.
/// As a model's first layer, it makes the model carry its own input normalisation into every file.
class Normalize : public LayerOf<Normalize> {
 public:
  Normalize(const std::vector<float>& mean, const std::vector<float>& deviation);
  static Normalize from_config(const Config& config);

  Index channels() const { return mean().shape()[0]; }
  const Parameter& mean() const { return parameter("mean"); }
  const Parameter& deviation() const { return parameter("std"); }

  std::string describe() const override;
  Traits traits() const override;
  Config config() const override { return {"Normalize", {{"channels", channels()}}}; }
  Index multiplications(const Shape& input) const override { return input.elements(); }

 protected:
  Shape infer_shape(const Shape& input) const override;
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;

 private:
  void divide(ConstView x, const float* means, View y) const;
};

struct ScaleShiftOptions {
  NamedFields named_fields = {};
  Index axis = 1;       ///< of the input, where the weight's first axis lies
  bool learned = true;  ///< if not, the weight and the bias are constants
};

/// y = x * weight + bias, starting as the identity. Both have `shape`, and repeat along the input's other axes:
/// `ScaleShift({C})` has a number per channel, and the empty shape one number for everything.
class ScaleShift : public LayerOf<ScaleShift> {
 public:
  explicit ScaleShift(const Shape& shape, const ScaleShiftOptions& options = {});
  ScaleShift(std::initializer_list<Index> shape, const ScaleShiftOptions& options = {})
      : ScaleShift(Shape(shape), options) {}
  static ScaleShift from_config(const Config& config);

  const ScaleShiftOptions& options() const { return options_; }
  const Parameter& weight() const { return parameter("weight"); }
  const Parameter& bias() const { return parameter("bias"); }

  std::string describe() const override;
  Traits traits() const override;
  Config config() const override;
  Index multiplications(const Shape& input) const override { return input.elements(); }

 protected:
  Shape infer_shape(const Shape& input) const override;
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;

 private:
  ScaleShiftOptions options_;
};

}  // namespace minicnn
