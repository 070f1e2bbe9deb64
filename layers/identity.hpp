#pragma once

#include <minicnn/framework/layer.hpp>

namespace minicnn {

/// y = x.
class Identity : public LayerOf<Identity> {
 public:
  static Identity from_config(const Config& /*config*/) { return {}; }

  std::string describe() const override { return "Identity"; }
  Config config() const override { return {"Identity"}; }
  Traits traits() const override {
    return {.needs_input = false, .needs_output = false, .layouts = Layouts::matching, .per_sample = true};
  }

 protected:
  Shape infer_shape(const Shape& input) const override { return input; }
  void compute(ConstView x, View y, Record& /*record*/) const override { copy(x, y); }
  void compute_gradients(const Backward& pass, Record& /*record*/) const override { copy(pass.dy, pass.dx); }
};

}  // namespace minicnn
