#pragma once

#include <minicnn/framework/base/error.hpp>
#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/shape.hpp>
#include <minicnn/framework/xtensor.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>

namespace minicnn {

using Tensor = xt::xarray<float>;
/// Class numbers, from 0.
using Labels = xt::xarray<std::int64_t>;
/// Positions h * W + w in a plane.
using Indices = xt::xarray<std::int64_t>;

template <class E>
concept Expression = xt::is_xexpression<std::remove_cvref_t<E>>::value;

/// An xarray or xtensor of T in row-major order: memory that can be used as it lies. Views never count,
/// since their data() ignores their offset.
template <class E, class T>
concept DenseArray = std::derived_from<E, xt::xcontainer<E>> && std::same_as<typename E::value_type, T> &&
                     E::static_layout == xt::layout_type::row_major;

/// An array whose elements are yet to be written.
template <class T = float>
xt::xarray<T> uninitialized(const Shape& shape) {
  auto array = xt::xarray<T>::from_shape(typename xt::xarray<T>::shape_type(shape.begin(), shape.end()));
  prefer_huge_pages(array.data(), shape.elements() * Index{sizeof(T)});
  return array;
}

/// A tensor with every element `value`.
Tensor filled(const Shape& shape, float value);

/// The shape (N, C, ...) as channels-last memory holds it: (N, ..., C).
Shape channels_last_order(const Shape& shape);

void expect_same_shape(const Shape& expected, const Shape& got);

/// Dense floats that someone else owns. The shape is always given as (N, C, ...), whatever the layout.
template <class T>
class BasicView {
 public:
  BasicView() = default;
  BasicView(T* data, const Shape& shape, Layout layout = Layout::row_major, bool lasting = false)
      : data_(data), shape_(shape), layout_(layout), lasting_(lasting) {}

  template <class Array>
    requires DenseArray<std::remove_const_t<Array>, float> && (std::is_const_v<T> || !std::is_const_v<Array>)
  BasicView(Array& array) : BasicView(array.data(), array.shape()) {}

  template <class U>
    requires std::same_as<const U, T> && std::is_const_v<T>
  BasicView(const BasicView<U>& other) : BasicView(other.data(), other.shape(), other.layout(), other.lasting()) {}

  T* data() const { return data_; }
  const Shape& shape() const { return shape_; }
  Layout layout() const { return layout_; }
  Index size() const { return shape_.elements(); }
  T* begin() const { return data_; }
  T* end() const { return data_ != nullptr ? data_ + size() : nullptr; }
  T& operator[](Index i) const { return data_[i]; }

  /// False for a view without memory, such as a dx that nobody wants.
  explicit operator bool() const { return data_ != nullptr; }

  /// Whether the memory belongs to a Record, and so stays untouched until backward.
  bool lasting() const { return lasting_; }

  /// Whether the memory can be read as `layout`. With one channel or one pixel, both layouts are the same.
  bool lies_as(Layout layout) const {
    return layout == layout_ || shape_.rank() < 3 || shape_[1] == 1 || shape_.elements_from(2) == 1;
  }

  /// The same memory under another shape of as many elements.
  BasicView reshaped(const Shape& shape) const { return {data_, shape, layout_, lasting_}; }

  /// `count` samples, from `first` on.
  BasicView samples(Index first, Index count) const {
    return {data_ ? data_ + first * shape_.elements_from(1) : nullptr, shape_.with(0, count), layout_, lasting_};
  }

  /// The memory as an xtensor expression, with the axes in memory order.
  auto array() const {
    const Shape order = layout_ == Layout::row_major ? shape_ : channels_last_order(shape_);
    return xt::adapt(data(), static_cast<std::size_t>(size()), xt::no_ownership(),
                     Tensor::shape_type(order.begin(), order.end()));
  }

  /// Evaluates an expression of the shape of array() into the memory, without a temporary.
  template <Expression E>
  void assign(const E& expression) const {
    auto target = array();
    expect_same_shape(target.shape(), expression.shape());
    xt::noalias(target) = expression;
  }

 private:
  T* data_ = nullptr;
  Shape shape_;
  Layout layout_ = Layout::row_major;
  bool lasting_ = false;
};

using View = BasicView<float>;
using ConstView = BasicView<const float>;

/// The shape (N, C, ...) of memory that lies as (N, ..., C).
Shape channels_first_order(const Shape& shape);

/// Presents an array of shape (N, H, W, C) to a layer as the images (N, C, H, W).
template <class Array>
  requires DenseArray<std::remove_const_t<Array>, float>
auto channels_last(Array& array) {
  return BasicView<std::remove_pointer_t<decltype(array.data())>>(array.data(), channels_first_order(array.shape()),
                                                                  Layout::channels_last);
}

/// Copies between views of one shape, reordering if their layouts differ.
void copy(ConstView from, View to);

/// to += from, for views of one shape and layout.
void add_to(ConstView from, View to);

/// A row-major copy.
Tensor to_tensor(ConstView view);

/// An argument that may be a view or any xtensor expression. Dense float arrays are borrowed; everything
/// else (transposes, slices, other types, lazy expressions) is evaluated once.
class Input {
 public:
  Input(ConstView view) : view_(view) {}
  Input(View view) : view_(view) {}

  template <Expression E>
  Input(const E& expression) {
    if constexpr (DenseArray<E, float>) {
      view_ = expression;
    } else {
      view_ = evaluated_.emplace(xt::cast<float>(expression));
    }
  }

  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;

  const ConstView& view() const { return view_; }

 private:
  std::optional<Tensor> evaluated_;
  ConstView view_;
};

/// The caller's buffer for a result: a Tensor, which is resized if need be, or a view of the right shape.
class Output {
 public:
  Output(Tensor& tensor) : tensor_(&tensor) {}
  Output(View view) : view_(view) {}

  /// The memory for a result of `shape`. It is an error if that overlaps `source`.
  View prepare(const Shape& shape, ConstView source) const;

 private:
  Tensor* tensor_ = nullptr;
  View view_;
};

}  // namespace minicnn
