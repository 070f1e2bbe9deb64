#pragma once

#include <minicnn/framework/layer.hpp>
#include <minicnn/framework/window.hpp>

namespace minicnn {

/// Nearest-neighbour upsampling by whole factors: y[n, c, i, j] = x[n, c, i / scale.height, j / scale.width].
class Upsample2D : public LayerOf<Upsample2D> {
 public:
  explicit Upsample2D(Extent scale);
  static Upsample2D from_config(const Config& config);

  Extent scale() const { return scale_; }

  std::string describe() const override;
  Traits traits() const override;
  Config config() const override { return {"Upsample2D", {{"scale", std::vector{scale_.height, scale_.width}}}}; }

 protected:
  Shape infer_shape(const Shape& input) const override;
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;

 private:
  Extent scale_;
};

}  // namespace minicnn
