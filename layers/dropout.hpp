#pragma once

#include <minicnn/framework/layer.hpp>

namespace minicnn {

/// In training, zeroes each element with a probability, and divides the rest by 1 - probability. Otherwise y = x.
/// The mask depends on the context's random stream alone, not on the thread count or the layout.
class Dropout : public LayerOf<Dropout> {
 public:
  explicit Dropout(float probability = 0.5F);
  static Dropout from_config(const Config& config);

  float probability() const { return probability_; }

  std::string describe() const override;
  Config config() const override { return {"Dropout", {{"probability", double{probability_}}}}; }
  Traits traits() const override {
    return {.needs_input = false, .needs_output = false, .layouts = Layouts::matching, .per_sample = true};
  }

 protected:
  Shape infer_shape(const Shape& input) const override { return input; }
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;

 private:
  void apply_mask(ConstView from, View to, const Record& record) const;

  float probability_;
};

}  // namespace minicnn
