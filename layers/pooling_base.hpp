#pragma once

#include <minicnn/framework/layer.hpp>
#include <minicnn/framework/window.hpp>

#include <string_view>

namespace minicnn {

/// What the max pooling layers share. Each only says where its windows are.
///
/// Forward records each window's argmax, and backward routes the gradient to it, so neither x nor y is kept.
/// The first maximum in row order wins. A NaN beats every number, and padding never wins.
class MaxPooling : public Layer {
 public:
  /// The argmax of the last forward pass in `context`, as h * W + w, in the shape of the output.
  /// For a layer inside a model, make the context with `{.inspect = true}`.
  Indices indices(const Context& context) const;

  /// The same for a layer that stands more than once in a model.
  Indices indices(const Context& context, std::string_view position) const;

  /// The windows for an input (N, C, H, W). It is an error if they do not fit.
  virtual Sweep sweep(const Shape& input) const = 0;

  Traits traits() const override;

 protected:
  Shape infer_shape(const Shape& input) const override;
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;
};

/// What the average pooling layers share. Backward spreads each gradient evenly over its window.
class AveragePooling : public Layer {
 public:
  /// The windows for an input (N, C, H, W). It is an error if they do not fit.
  virtual Sweep sweep(const Shape& input) const = 0;

  Traits traits() const override;

 protected:
  virtual bool counts_padding() const { return true; }

  Shape infer_shape(const Shape& input) const override;
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;
};

}  // namespace minicnn
