#pragma once

#include <minicnn/framework/layer.hpp>

namespace minicnn {

/// (N, ...) -> (N, features), in row-major order.
class Flatten : public LayerOf<Flatten> {
 public:
  static Flatten from_config(const Config& /*config*/) { return {}; }

  std::string describe() const override { return "Flatten"; }
  Config config() const override { return {"Flatten"}; }
  Traits traits() const override {
    return {.needs_input = false, .needs_output = false, .layouts = Layouts::any, .per_sample = true, .sample_rank = 0};
  }

 protected:
  Shape infer_shape(const Shape& input) const override {
    if (input.rank() < 2) throw Error("expected a batch axis and at least one more, got " + to_string(input));
    return {input[0], input.elements_from(1)};
  }
  void compute(ConstView x, View y, Record& /*record*/) const override { copy(x, View(y.data(), x.shape())); }
  void compute_gradients(const Backward& pass, Record& /*record*/) const override {
    copy(ConstView(pass.dy.data(), pass.dx.shape()), pass.dx);
  }
};

}  // namespace minicnn
