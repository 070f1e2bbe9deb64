#include <minicnn/framework/shape.hpp>

#include <minicnn/framework/detail/fail.hpp>

#include <ostream>

namespace minicnn {

Shape Shape::with(Index axis, Index size) const {
  if (axis < -rank_ || axis >= rank_) refuse_axis(axis);
  Shape result;
  for (Index i = 0; i < rank_; ++i) result.push_back(i == axis || i == axis + rank_ ? size : sizes_[i]);
  return result;
}

Shape Shape::with_batch(Index size) const {
  Shape result{size};
  for (const Index axis : *this) result.push_back(axis);
  return result;
}

Shape Shape::without_batch() const {
  if (rank_ == 0) refuse_axis(0);
  Shape result;
  for (Index i = 1; i < rank_; ++i) result.push_back(sizes_[i]);
  return result;
}

void Shape::refuse_axis(Index axis) const { fail("expected a tensor with an axis {}, got {}", axis, *this); }

void Shape::refuse_size(Index size) const {
  fail("expected a shape of at most {} axes, none negative, and at most 2^40 elements, got an axis of {} after {}",
       kMaxRank, size, *this);
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Index size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "(" + text + ")";
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

}  // namespace minicnn
