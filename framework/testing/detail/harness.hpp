// Runs a layer on memory that the kit controls. Whatever goes wrong is thrown as an Error.
#pragma once

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/testing/check_layer.hpp>

#include <fmt/ranges.h>

#include <bit>
#include <cmath>
#include <limits>

namespace minicnn::testing::detail {

constexpr float kUnwritten = std::numeric_limits<float>::quiet_NaN();

/// As "x[0, 2, 1]", for a row-major position.
inline std::string element_name(std::string_view tensor, const Shape& shape, Index position) {
  std::vector<Index> indices(shape.rank());
  for (Index axis = 0; axis < shape.rank(); ++axis) {
    indices[axis] = position / shape.elements_from(axis + 1) % shape[axis];
  }
  return fmt::format("{}[{}]", tensor, fmt::join(indices, ", "));
}

inline bool same_bits(float a, float b) { return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b); }

inline double root_mean_square(ConstView values) {
  double sum = 0;
  for (const double value : values) sum += value * value;
  return std::sqrt(sum / static_cast<double>(values.size()));
}

/// A tensor between two margins, which show a write past either end.
class Guarded {
 public:
  Guarded(const Tensor& values, Layout layout, Index margin)
      : memory_(values.size() + 2 * margin, kUnwritten), view_(memory_.data() + margin, values.shape(), layout, true) {
    copy(values, view_);
  }
  Guarded(const Guarded&) = delete;

  View view() const { return view_; }

  Tensor values(std::string_view name) const {
    for (Index i = memory_.data() - view_.data(); const float value : memory_) {
      if ((i < 0 || i >= view_.size()) && !same_bits(value, kUnwritten)) {
        fail("{} was declared as {}, which is {} elements, but {} was written at position {}", name, view_.shape(),
             view_.size(), value, i);
      }
      ++i;
    }
    return to_tensor(view_);
  }

 private:
  std::vector<float> memory_;
  View view_;
};

/// A container that hands a layer the kit's own views, where a plain call would give it copies.
class Harness : public Container {
 public:
  explicit Harness(const std::shared_ptr<Layer>& layer) : layer_(layer) { add_child("", layer); }

  void run_forward(ConstView x, View y, Context* context) {
    from_ = x, to_ = y;
    context != nullptr ? forward(nothing_, *context) : (*this)(nothing_);
  }
  void run_backward(ConstView dy, View dx, Context& context) {
    from_ = dy, to_ = dx;
    backward(nothing_, context);
  }

  std::string describe() const override { return layer_->describe(); }

 private:
  Shape infer_shape(const Shape& input) const override { return input; }
  void compute(ConstView x, View y, Record& record) const override {
    copy(x, y);
    record.forward(0, *layer_, from_, to_);
  }
  void compute_gradients(const Backward& pass, Record& record) const override {
    copy(pass.dy, pass.dx);
    record.backward(0, *layer_, from_, to_);
  }
  std::unique_ptr<Layer> shallow_copy() const override { return std::make_unique<Harness>(layer_); }

  std::shared_ptr<Layer> layer_;
  Tensor nothing_ = filled({1}, 0);
  ConstView from_;
  View to_;
};

/// One way to move a tensor: all these elements by the same amount.
struct Probe {
  View values;
  std::vector<Index> elements;
  double claimed;  ///< what backward gave, summed over the elements
  double typical;  ///< the size of such a sum
};

/// The slope of sum(dy * evaluate()) along the probe, if finite differences show that the claim is wrong.
std::optional<double> refute(const Probe& probe, FunctionRef<Tensor()> evaluate, const Tensor& dy, double tolerance);

}  // namespace minicnn::testing::detail
