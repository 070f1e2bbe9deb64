#pragma once

#include <minicnn/framework/window.hpp>
#include <minicnn/layers/weighted.hpp>

namespace minicnn {

struct LinearOptions {
  NamedFields named_fields = {};
  bool bias = true;
};

/// y = x weight^T + bias over the last axis: (..., in) -> (..., out), with a weight (out, in).
class Linear : public LayerOf<Linear, Weighted> {
 public:
  Linear(Index in_features, Index out_features, const LinearOptions& options = {});
  static Linear from_config(const Config& config);

  Index in_features() const { return in_features_; }
  Index out_features() const { return out_features_; }

  std::string describe() const override;
  Traits traits() const override;
  Config config() const override;
  Index multiplications(const Shape& input) const override { return input.elements() * out_features_; }

 protected:
  Shape infer_shape(const Shape& input) const override;
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;

 private:
  Index in_features_;
  Index out_features_;
};

}  // namespace minicnn
