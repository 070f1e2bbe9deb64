// Pooling with any function.
//
// The function gets one window of one channel as a std::span, in row order and without the padding. The span is
// a copy, which it may reorder. Several threads call it at once.
#pragma once

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/layers/pooling_functions.hpp>

#include <functional>
#include <span>

namespace minicnn {
namespace detail {

/// The cells of one window, as positions in a stack of planes.
struct WindowCells {
  const Sweep& sweep;
  Index plane;
  AxisSweep::Cells down;
  AxisSweep::Cells across;

  /// Calls `visit(number in the window, position)`.
  template <class Visit>
  void each(const Visit& visit) const {
    for (Index r = 0, number = 0; r < down.count; ++r) {
      const Index row = plane * sweep.rows.input + down.first + r * sweep.rows.dilation;
      const Index start = row * sweep.columns.input + across.first;
      for (Index c = 0; c < across.count; ++c) visit(number++, start + c * sweep.columns.dilation);
    }
  }
};

/// Calls `visit(output position, values, cells)` for each window of the output rows [begin, end) of all planes.
template <class T, class Visit>
void for_each_window(const T* x, const Sweep& sweep, Index begin, Index end, const Visit& visit) {
  const auto& [rows, columns] = sweep;
  Scratch value_scratch, column_scratch;
  T* const values =
      value_scratch.reserve<T>(std::min(rows.kernel, rows.input) * std::min(columns.kernel, columns.input));
  auto* const across = column_scratch.reserve<AxisSweep::Cells>(columns.output);
  for (Index j = 0; j < columns.output; ++j) across[j] = columns.cells(j);
  for (Index line = begin; line < end; ++line) {
    WindowCells cells{sweep, line / rows.output, rows.cells(line % rows.output), {}};
    for (Index j = 0; j < columns.output; ++j) {
      cells.across = across[j];
      cells.each([&](Index number, Index position) { values[number] = x[position]; });
      visit(line * columns.output + j, std::span<T>(values, cells.down.count * cells.across.count), cells);
    }
  }
}

template <class T, class Reduce>
void reduce_windows(const T* x, T* y, Index outputs, const Sweep& sweep, const Reduce& reduce) {
  const Index width = sweep.columns.output;
  parallel_for(outputs / width, 8 * width * std::min(sweep.taps(), sweep.inputs()), [&](Index begin, Index end) {
    for_each_window(x, sweep, begin, end, [&](Index at, std::span<T> values, const WindowCells& /*cells*/) {
      y[at] = static_cast<T>(reduce(values));
    });
  });
}

template <Expression E, class Reduce>
void pool_with(const char* name, const E& x, const Window& window, const Reduce& reduce,
               xt::xarray<typename E::value_type>& y) {
  using T = E::value_type;
  const PoolCall call(name, x.shape(), window);
  pool_into(x, y, call.output, [&](const auto* from, auto* /*to*/) {
    reduce_windows(reinterpret_cast<const T*>(from), y.data(), call.output.elements(), call.sweep, reduce);
  });
}

}  // namespace detail

/// y[c, i, j] = reduce(the window of x[c] that starts at (i, j) * stride - padding), in the element type of x.
/// This form writes into `y`, and resizes it if need be.
template <Expression E, std::invocable<std::span<typename E::value_type>> Reduce>
void pool_2d(const E& x, const Window& window, const Reduce& reduce, xt::xarray<typename E::value_type>& y) {
  detail::pool_with("pool_2d", x, window, reduce, y);
}

template <Expression E, std::invocable<std::span<typename E::value_type>> Reduce>
auto pool_2d(const E& x, const Window& window, const Reduce& reduce) {
  xt::xarray<typename E::value_type> y;
  pool_2d(x, window, reduce, y);
  return y;
}

/// With the whole image as the window: (N, C, H, W) -> (N, C), or (C, H, W) -> (C).
template <Expression E, std::invocable<std::span<typename E::value_type>> Reduce>
auto global_pool_2d(const E& x, const Reduce& reduce) {
  const Shape shape = x.shape();
  const Extent image = shape.rank() < 2 ? 1 : Extent{std::max<Index>(shape[-2], 1), std::max<Index>(shape[-1], 1)};
  xt::xarray<typename E::value_type> y;
  detail::pool_with("global_pool_2d", x, {.kernel = image}, reduce, y);
  y.reshape(std::vector<std::size_t>(shape.begin(), shape.end() - 2));
  return y;
}

/// pool_2d as a layer. With the function's derivative it trains.
class Pool2D : public LayerOf<Pool2D> {
 public:
  using Reduce = std::function<float(std::span<float> window)>;
  /// Given a window and its result y, sets slopes[i] to the derivative of y by window[i]. They start at 0.
  using Derivative = std::function<void(std::span<const float> window, float y, std::span<float> slopes)>;

  Pool2D(const Window& window, Reduce reduce, Derivative derivative = {});

  /// With the whole image as the window: (N, C, H, W) -> (N, C).
  static Pool2D global(Reduce reduce, Derivative derivative = {});

  std::string describe() const override;
  Traits traits() const override { return {.per_sample = true, .sample_rank = 3}; }
  /// An error: a file cannot hold a function.
  Config config() const override;

 protected:
  Shape infer_shape(const Shape& input) const override;
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;

 private:
  Sweep sweep(const Shape& input) const;

  std::optional<Window> window_;  // none if global
  Reduce reduce_;
  Derivative derivative_;
};

}  // namespace minicnn
