#pragma once

#include <minicnn/framework/window.hpp>
#include <minicnn/layers/weighted.hpp>

namespace minicnn {

struct ConvTransposeOptions {
  NamedFields named_fields = {};
  Extent kernel = {};
  Extent stride = 1;
  Padding padding = {};       ///< cut from the output; with `same`, the output is input * stride
  Extent output_padding = 0;  ///< added at the end of the output; below the stride or the dilation
  Extent dilation = 1;
  Index groups = 1;
  bool bias = true;
};

/// The gradient of Conv2D as a layer, for upsampling: each input cell adds its weights to a window of the output.
/// The weight is (in, out / groups, kh, kw). Along an axis, the output has
/// (in - 1) * stride - padding on both sides + dilation * (kernel - 1) + output_padding + 1 cells.
class ConvTranspose2D : public LayerOf<ConvTranspose2D, Weighted> {
 public:
  ConvTranspose2D(Index in_channels, Index out_channels, const ConvTransposeOptions& options);
  static ConvTranspose2D from_config(const Config& config);

  Index in_channels() const { return in_channels_; }
  Index out_channels() const { return out_channels_; }
  Index groups() const { return groups_; }
  /// With `same` worked out, as is output_padding().
  const Window& window() const { return window_; }
  Extent output_padding() const { return output_padding_; }

  std::string describe() const override;
  Traits traits() const override;
  Config config() const override;
  Index multiplications(const Shape& input) const override;

 protected:
  Shape infer_shape(const Shape& input) const override;
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;

 private:
  /// Of the convolution that goes from this layer's output to its input.
  Sweep reverse_sweep(const Shape& input) const;

  Index in_channels_;
  Index out_channels_;
  Index groups_;
  Window window_;
  Extent output_padding_;
};

}  // namespace minicnn
