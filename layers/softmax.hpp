#pragma once

#include <minicnn/framework/layer.hpp>

namespace minicnn {

/// What Softmax and LogSoftmax share. Axis 0 is the batch, and a negative axis counts from the end.
class AxisNormalizer : public Layer {
 public:
  Index axis() const { return axis_; }

  std::string describe() const override;
  Traits traits() const override;
  Config config() const override { return {logarithm_ ? "LogSoftmax" : "Softmax", {{"axis", axis_}}}; }

 protected:
  AxisNormalizer(Index axis, bool logarithm) : axis_(axis), logarithm_(logarithm) {}

  Shape infer_shape(const Shape& input) const override;
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;

 private:
  Index axis_;
  bool logarithm_;
};

/// y = e^x / sum(e^x) along an axis: by default the classes of (N, C), or the channels of images.
class Softmax : public LayerOf<Softmax, AxisNormalizer> {
 public:
  explicit Softmax(Index axis = 1) : LayerOf(axis, false) {}
  static Softmax from_config(const Config& config) { return Softmax(config.get<Index>("axis")); }
};

/// y = x - log(sum(e^x)) along an axis.
class LogSoftmax : public LayerOf<LogSoftmax, AxisNormalizer> {
 public:
  explicit LogSoftmax(Index axis = 1) : LayerOf(axis, true) {}
  static LogSoftmax from_config(const Config& config) { return LogSoftmax(config.get<Index>("axis")); }
};

}  // namespace minicnn
