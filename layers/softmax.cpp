#include <minicnn/layers/softmax.hpp>

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/kernels/activations.hpp>

namespace minicnn {
namespace {

kernels::Softmax softmax_lines(ConstView view, Index axis, bool logarithm) {
  const Shape& shape = view.shape();
  if (axis < 0) axis += shape.rank();
  Index inner = shape.elements_from(axis + 1);
  if (view.layout() == Layout::channels_last && axis > 0) inner = axis == 1 ? 1 : inner * shape[1];
  return {view.size() / (shape[axis] * inner), shape[axis], inner, logarithm};
}

}  // namespace

std::string AxisNormalizer::describe() const { return fmt::format("{} over axis {}", config().type, axis_); }

Traits AxisNormalizer::traits() const {
  // Any other negative axis might be the batch.
  return {.needs_input = false, .layouts = Layouts::matching, .per_sample = axis_ > 0 || axis_ == -1};
}

Shape AxisNormalizer::infer_shape(const Shape& input) const {
  if (axis_ < -input.rank() || axis_ >= input.rank()) fail("expected an input with an axis {}, got {}", axis_, input);
  return input;
}

void AxisNormalizer::compute(ConstView x, View y, Record& /*record*/) const {
  kernels::softmax(softmax_lines(x, axis_, logarithm_), x.data(), y.data());
}

void AxisNormalizer::compute_gradients(const Backward& pass, Record& /*record*/) const {
  kernels::softmax_gradient(softmax_lines(pass.y, axis_, logarithm_), pass.y.data(), pass.dy.data(), pass.dx.data());
}

}  // namespace minicnn
