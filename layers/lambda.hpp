#pragma once

#include <minicnn/framework/layer.hpp>
#include <minicnn/framework/window.hpp>

#include <functional>

namespace minicnn {

struct LambdaOptions {
  NamedFields named_fields = {};
  std::string name = "Lambda";
  std::function<Shape(const Shape&)> output_shape = {};  ///< if unset, y has the shape of x
};

/// A layer without parameters, made of two callables: y = forward(x), and dx = backward(x, dy).
/// They work on whole Tensors, which costs copies that a LayerOf avoids.
class Lambda : public LayerOf<Lambda> {
 public:
  using Function = std::function<Tensor(const Tensor& x)>;
  using Gradient = std::function<Tensor(const Tensor& x, const Tensor& dy)>;

  explicit Lambda(Function function, Gradient gradient = {}, LambdaOptions options = {})
      : function_(std::move(function)), gradient_(std::move(gradient)), options_(std::move(options)) {
    if (!function_) throw Error(options_.name + ": expected a function, got an empty one");
  }

  std::string describe() const override { return options_.name; }
  Traits traits() const override { return {.needs_output = false}; }
  Config config() const override {
    throw Error(describe() + ": this layer cannot be saved, since it holds a function");
  }

 protected:
  Shape infer_shape(const Shape& input) const override {
    return options_.output_shape ? options_.output_shape(input) : input;
  }
  void compute(ConstView x, View y, Record& /*record*/) const override {
    store(function_(to_tensor(x)), y, "y", "; the option output_shape declares another");
  }
  void compute_gradients(const Backward& pass, Record& /*record*/) const override {
    if (!gradient_) throw Error(describe() + ": backward needs a second callable, (x, dy) -> dx");
    store(gradient_(to_tensor(pass.x), to_tensor(pass.dy)), pass.dx, "dx", "");
  }

 private:
  void store(const Tensor& result, View to, const char* name, const char* advice) const {
    if (Shape(result.shape()) != to.shape()) {
      throw Error(describe() + ": expected " + name + " of shape " + to_string(to.shape()) + ", got " +
                  to_string(result.shape()) + advice);
    }
    copy(result, to);
  }

  Function function_;
  Gradient gradient_;
  LambdaOptions options_;
};

}  // namespace minicnn
