#pragma once

#include <minicnn/layers/pooling_base.hpp>

namespace minicnn {

/// y[n, c, i, j] is the maximum of the window of x[n, c] that starts at (i, j) * stride - padding.
class MaxPool2D : public LayerOf<MaxPool2D, MaxPooling> {
 public:
  explicit MaxPool2D(const Window& window);
  explicit MaxPool2D(Index kernel) : MaxPool2D({.kernel = kernel}) {}
  explicit MaxPool2D(Index kernel, Index stride) : MaxPool2D({.kernel = kernel, .stride = stride}) {}
  static MaxPool2D from_config(const Config& config) { return MaxPool2D(Window::from_config(config)); }

  const Window& window() const { return window_; }

  Sweep sweep(const Shape& input) const override { return window_.over(input); }
  std::string describe() const override;
  Config config() const override;

 private:
  Window window_;
};

}  // namespace minicnn
