// Pooling as functions of any xtensor expression (C, H, W) or (N, C, H, W). They keep its element type.
#pragma once

#include <minicnn/framework/tensor.hpp>
#include <minicnn/framework/window.hpp>
#include <minicnn/layers/avg_pool2d.hpp>

#include <cstdint>
#include <tuple>
#include <type_traits>

namespace minicnn {

template <class T>
struct ValuesAndIndices {
  xt::xarray<T> values;
  Indices indices;  ///< h * W + w in the unpadded plane
};

namespace detail {

template <class T>
concept Poolable = (std::integral<T> && !std::same_as<T, bool>) || std::same_as<T, float> || std::same_as<T, double>;

/// The fixed-width type that the library pools T as: `long long` as int64_t, `char` as int8_t or uint8_t.
template <class T>
auto stored_as() {
  if constexpr (std::floating_point<T>) {
    return T{};
  } else {
    using Signed = std::tuple_element_t<sizeof(T) / 2 - sizeof(T) / 8,
                                        std::tuple<std::int8_t, std::int16_t, std::int32_t, std::int64_t>>;
    return std::conditional_t<std::is_signed_v<T>, Signed, std::make_unsigned_t<Signed>>{};
  }
}

/// One call of a pooling function. The constructor checks it.
struct PoolCall {
  PoolCall(const char* function, const Shape& x, const Window& window, bool with_indices = false);

  template <class T>
  void max(const T* x, T* y, std::int64_t* indices) const;
  template <class T>
  void average(const T* x, T* y, bool count_include_pad) const;

  Sweep sweep;
  Shape output;
};

/// Calls `pool(x, y)` on row-major memory, evaluating `x` first unless it is that already.
template <Expression E, Poolable T, class Pool>
void pool_into(const E& x, xt::xarray<T>& y, const Shape& output, const Pool& pool) {
  if constexpr (DenseArray<E, T>) {
    if (static_cast<const void*>(&x) == &y) return pool_into(xt::xarray<T>(x), y, output, pool);
    if (Shape(y.shape()) != output) y = uninitialized<T>(output);
    using Stored = decltype(stored_as<T>());
    pool(reinterpret_cast<const Stored*>(x.data()), reinterpret_cast<Stored*>(y.data()));
  } else {
    pool_into(xt::xarray<T>(x), y, output, pool);
  }
}

}  // namespace detail

/// y[c, i, j] is the maximum of the window of x[c] that starts at (i, j) * stride - padding.
/// This form writes into `y`, and resizes it if need be.
template <Expression E>
void max_pool_2d(const E& x, const Window& window, xt::xarray<typename E::value_type>& y) {
  const detail::PoolCall call("max_pool_2d", x.shape(), window);
  detail::pool_into(x, y, call.output, [&](const auto* from, auto* to) { call.max(from, to, nullptr); });
}

template <Expression E>
auto max_pool_2d(const E& x, const Window& window) {
  xt::xarray<typename E::value_type> y;
  max_pool_2d(x, window, y);
  return y;
}

template <Expression E>
auto max_pool_2d(const E& x, Index kernel_size, Index stride = Extent::kUnset) {
  return max_pool_2d(x, Window{.kernel = kernel_size, .stride = stride});
}

/// The maxima and where they are: the first in row order, or the last NaN.
template <Expression E>
void max_pool_2d_with_indices(const E& x, const Window& window, ValuesAndIndices<typename E::value_type>& result) {
  const detail::PoolCall call("max_pool_2d_with_indices", x.shape(), window, true);
  Indices indices = Shape(result.indices.shape()) == call.output && static_cast<const void*>(&x) != &result.indices
                        ? std::move(result.indices)
                        : uninitialized<std::int64_t>(call.output);
  detail::pool_into(x, result.values, call.output,
                    [&](const auto* from, auto* to) { call.max(from, to, indices.data()); });
  result.indices = std::move(indices);
}

template <Expression E>
auto max_pool_2d_with_indices(const E& x, const Window& window) {
  ValuesAndIndices<typename E::value_type> result;
  max_pool_2d_with_indices(x, window, result);
  return result;
}

template <Expression E>
auto max_pool_2d_with_indices(const E& x, Index kernel_size, Index stride = Extent::kUnset) {
  return max_pool_2d_with_indices(x, Window{.kernel = kernel_size, .stride = stride});
}

/// The mean of each window. Integers are summed without overflow, and the mean is rounded towards zero.
template <Expression E>
void avg_pool_2d(const E& x, const AvgPoolOptions& options, xt::xarray<typename E::value_type>& y) {
  const detail::PoolCall call("avg_pool_2d", x.shape(), options.window());
  detail::pool_into(x, y, call.output,
                    [&](const auto* from, auto* to) { call.average(from, to, options.count_include_pad); });
}

template <Expression E>
auto avg_pool_2d(const E& x, const AvgPoolOptions& options) {
  xt::xarray<typename E::value_type> y;
  avg_pool_2d(x, options, y);
  return y;
}

template <Expression E>
auto avg_pool_2d(const E& x, Index kernel_size, Index stride = Extent::kUnset) {
  return avg_pool_2d(x, AvgPoolOptions{.kernel = kernel_size, .stride = stride});
}

}  // namespace minicnn
