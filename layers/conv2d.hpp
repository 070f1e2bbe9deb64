#pragma once

#include <minicnn/framework/window.hpp>
#include <minicnn/layers/weighted.hpp>

namespace minicnn {

struct ConvOptions {
  NamedFields named_fields = {};
  Extent kernel = {};
  Extent stride = 1;
  Padding padding = {};
  Extent dilation = 1;
  Index groups = 1;  ///< channels are split into this many convolutions that do not mix
  bool bias = true;
};

/// y[n, o, i, j] = bias[o] + the sum of weight[o] times the window of x[n] that starts at (i, j) * stride - padding.
/// The weight is (out, in / groups, kh, kw), and is not flipped.
class Conv2D : public LayerOf<Conv2D, Weighted> {
 public:
  Conv2D(Index in_channels, Index out_channels, const ConvOptions& options);
  Conv2D(Index in_channels, Index out_channels, Index kernel) : Conv2D(in_channels, out_channels, {.kernel = kernel}) {}
  static Conv2D from_config(const Config& config);

  Index in_channels() const { return in_channels_; }
  Index out_channels() const { return out_channels_; }
  Index groups() const { return groups_; }
  const Window& window() const { return window_; }

  /// The same convolution with weights of its own, and a bias.
  Conv2D with_weights(Tensor weight, Tensor bias) const;

  std::string describe() const override;
  Traits traits() const override;
  Config config() const override;
  Index multiplications(const Shape& input) const override;

 protected:
  /// Without weights, which the caller adds.
  Conv2D(Index in_channels, Index out_channels, Index groups, const Window& window)
      : in_channels_(in_channels), out_channels_(out_channels), groups_(groups), window_(window) {}

  Shape infer_shape(const Shape& input) const override;
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;

 private:
  Index in_channels_;
  Index out_channels_;
  Index groups_;
  Window window_;
};

}  // namespace minicnn
