#pragma once

#include <minicnn/framework/base/index.hpp>

#include <algorithm>
#include <array>
#include <concepts>
#include <iosfwd>
#include <string>

namespace minicnn {

/// The sizes of a tensor's axes. It lives on the stack, and its element count cannot overflow.
class Shape {
 public:
  static constexpr Index kMaxRank = 8;
  static constexpr Index kMaxElements = Index{1} << 40;

  Shape() = default;

  template <std::integral... Sizes>
    requires(sizeof...(Sizes) > 0)
  Shape(Sizes... sizes) {
    (push_back(static_cast<Index>(sizes)), ...);
  }

  /// From any sequence of integers, such as an xtensor shape.
  template <class Sequence>
    requires requires(const Sequence& sizes) { static_cast<Index>(*sizes.begin()); }
  Shape(const Sequence& sizes) {
    for (const auto size : sizes) push_back(static_cast<Index>(size));
  }

  Index rank() const { return rank_; }
  Index elements() const { return elements_; }

  /// The size of an axis. Negative axes count from the end.
  Index operator[](Index axis) const {
    if (axis < -rank_ || axis >= rank_) refuse_axis(axis);
    return sizes_[axis < 0 ? axis + rank_ : axis];
  }

  /// The product of the axes from `axis` on.
  Index elements_from(Index axis) const {
    Index product = 1;
    for (; axis < rank_; ++axis) product *= sizes_[axis];
    return product;
  }

  /// A copy with one axis resized.
  Shape with(Index axis, Index size) const;
  Shape with_batch(Index size = 1) const;
  Shape without_batch() const;

  void push_back(Index size) {
    if (size < 0 || rank_ == kMaxRank || __builtin_mul_overflow(bound_, std::max<Index>(size, 1), &bound_) ||
        bound_ > kMaxElements) {
      refuse_size(size);
    }
    sizes_[rank_++] = size;
    elements_ *= size;
  }

  const Index* begin() const { return sizes_.data(); }
  const Index* end() const { return sizes_.data() + rank_; }
  bool operator==(const Shape&) const = default;

 private:
  [[noreturn]] void refuse_axis(Index axis) const;
  [[noreturn]] void refuse_size(Index size) const;

  std::array<Index, kMaxRank> sizes_{};
  Index rank_ = 0;
  Index elements_ = 1;
  Index bound_ = 1;  // the product of the non-zero axes, so that no partial product can overflow either
};

/// As "(64, 1, 28, 28)".
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace minicnn
