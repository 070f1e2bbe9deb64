#include <minicnn/framework/tensor.hpp>

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/kernels/arrays.hpp>

#include <functional>

namespace minicnn {

Tensor filled(const Shape& shape, float value) {
  Tensor tensor = uninitialized(shape);
  std::fill_n(tensor.data(), tensor.size(), value);
  return tensor;
}

Shape channels_last_order(const Shape& shape) {
  if (shape.rank() < 3) return shape;
  Shape order{shape[0]};
  for (Index axis = 2; axis < shape.rank(); ++axis) order.push_back(shape[axis]);
  order.push_back(shape[1]);
  return order;
}

Shape channels_first_order(const Shape& shape) {
  if (shape.rank() < 3) return shape;
  Shape order{shape[0], shape[-1]};
  for (Index axis = 1; axis < shape.rank() - 1; ++axis) order.push_back(shape[axis]);
  return order;
}

void expect_same_shape(const Shape& expected, const Shape& got) {
  if (got != expected) fail("expected values of shape {}, got {}", expected, got);
}

void copy(ConstView from, View to) {
  expect_same_shape(to.shape(), from.shape());
  if (from.lies_as(to.layout())) {
    kernels::copy(from.data(), to.data(), from.size());
    return;
  }
  const Index channels = from.shape()[1];
  const Index pixels = from.shape().elements_from(2);
  const bool from_planes = from.layout() == Layout::row_major;
  kernels::transpose(from.data(), to.data(), from.shape()[0], from_planes ? channels : pixels,
                     from_planes ? pixels : channels);
}

void add_to(ConstView from, View to) {
  expect_same_shape(to.shape(), from.shape());
  if (!from.lies_as(to.layout())) fail("add_to: expected views of one layout, got row-major and channels-last");
  kernels::add(from.data(), to.data(), to.data(), to.size());
}

Tensor to_tensor(ConstView view) {
  Tensor tensor = uninitialized(view.shape());
  copy(view, tensor);
  return tensor;
}

View Output::prepare(const Shape& shape, ConstView source) const {
  const ConstView before = tensor_ != nullptr ? ConstView(*tensor_) : ConstView(view_);
  if (std::less{}(before.begin(), source.end()) && std::less{}(source.begin(), before.end())) {
    fail("expected a buffer for the result that is apart from the input, got one that overlaps it");
  }
  if (tensor_ == nullptr) {
    if (view_.shape() != shape) fail("expected a buffer of shape {} for the result, got {}", shape, view_.shape());
    return view_;
  }
  if (before.shape() != shape || !before) *tensor_ = uninitialized(shape);
  return *tensor_;
}

}  // namespace minicnn
