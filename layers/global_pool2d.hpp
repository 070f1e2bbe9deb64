#pragma once

#include <minicnn/layers/pooling_base.hpp>

namespace minicnn {

/// Pooling with the image as the window, and without the spatial axes: (N, C, H, W) -> (N, C).
template <class Pooling>
class GlobalPool2D : public LayerOf<GlobalPool2D<Pooling>, Pooling> {
 public:
  static GlobalPool2D from_config(const Config& /*config*/) { return {}; }

  Sweep sweep(const Shape& input) const override {
    return {AxisSweep::in_bins(input[-2]), AxisSweep::in_bins(input[-1])};
  }
  std::string describe() const override {
    return std::same_as<Pooling, MaxPooling> ? "GlobalMaxPool2D" : "GlobalAvgPool2D";
  }
  Config config() const override { return {describe()}; }

 protected:
  Shape infer_shape(const Shape& input) const override {
    const Shape pooled = Pooling::infer_shape(input);
    return {pooled[0], pooled[1]};
  }
};

using GlobalMaxPool2D = GlobalPool2D<MaxPooling>;
using GlobalAvgPool2D = GlobalPool2D<AveragePooling>;

}  // namespace minicnn
