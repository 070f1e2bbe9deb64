#pragma once

#include <minicnn/layers/pooling_base.hpp>

namespace minicnn {

/// The fields of a Window, and one more.
struct AvgPoolOptions {
  NamedFields named_fields = {};
  Extent kernel = {};
  Extent stride = {};
  Padding padding = {};
  Extent dilation = 1;
  bool ceil_mode = false;
  bool count_include_pad = true;  ///< whether padding counts in the divisor; ceil mode's overhang never does

  Window window() const { return {{}, kernel, stride, padding, dilation, ceil_mode}; }
};

/// y[n, c, i, j] is the mean of the window of x[n, c] that starts at (i, j) * stride - padding.
class AvgPool2D : public LayerOf<AvgPool2D, AveragePooling> {
 public:
  explicit AvgPool2D(const AvgPoolOptions& options) : AvgPool2D(options.window(), options.count_include_pad) {}
  explicit AvgPool2D(const Window& window, bool count_include_pad);
  explicit AvgPool2D(Index kernel) : AvgPool2D({.kernel = kernel}) {}
  explicit AvgPool2D(Index kernel, Index stride) : AvgPool2D({.kernel = kernel, .stride = stride}) {}
  static AvgPool2D from_config(const Config& config);

  const Window& window() const { return window_; }
  bool counts_padding() const override { return count_include_pad_; }

  Sweep sweep(const Shape& input) const override { return window_.over(input); }
  std::string describe() const override;
  Config config() const override;

 private:
  Window window_;
  bool count_include_pad_;
};

}  // namespace minicnn
