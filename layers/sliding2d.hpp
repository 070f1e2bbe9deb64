#pragma once

#include <minicnn/framework/layer.hpp>
#include <minicnn/framework/window.hpp>

namespace minicnn {

/// Applies one layer to every patch of an image. With a Linear, that is a convolution.
///
/// The layer, named "layer", gets the patches as a batch (N * OH * OW, C * kh * kw), each in the order (c, i, j)
/// and with zeros for padding. What it gives for a patch becomes that pixel's channels. The stride defaults to 1.
class Sliding2D : public Container {
 public:
  Sliding2D(const Window& window, AnyLayer layer);
  static Sliding2D from_config(const Config& config, const std::vector<NamedLayer>& children);

  const Window& window() const { return window_; }
  const Layer& layer() const { return *children().front().layer; }

  std::string describe() const override { return "Sliding2D " + window_.describe(1); }
  Traits traits() const override;
  Config config() const override { return window_.added_to({"Sliding2D"}); }
  Shape child_input_shape(Index position, const Shape& input) const override;

 protected:
  Shape infer_shape(const Shape& input) const override;
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;
  std::unique_ptr<Layer> shallow_copy() const override;

 private:
  Window window_;
};

}  // namespace minicnn
