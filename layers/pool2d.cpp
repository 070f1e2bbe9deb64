#include <minicnn/layers/pool2d.hpp>

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/layers/detail/pooling_checks.hpp>

namespace minicnn {

Pool2D::Pool2D(const Window& window, Reduce reduce, Derivative derivative)
    : window_(window.checked("Pool2D", window.kernel)), reduce_(std::move(reduce)), derivative_(std::move(derivative)) {
  if (!reduce_) fail("Pool2D: expected a function that reduces a window, got an empty one");
}

Pool2D Pool2D::global(Reduce reduce, Derivative derivative) {
  Pool2D result({.kernel = 1}, std::move(reduce), std::move(derivative));
  result.window_.reset();
  return result;
}

std::string Pool2D::describe() const { return "Pool2D " + (window_ ? window_->describe(window_->kernel) : "global"); }

Config Pool2D::config() const { fail("{}: this layer cannot be saved, since it holds a function", describe()); }

Sweep Pool2D::sweep(const Shape& input) const {
  return window_ ? window_->over(input) : Sweep{AxisSweep::in_bins(input[2]), AxisSweep::in_bins(input[3])};
}

Shape Pool2D::infer_shape(const Shape& input) const {
  expect_images(input);
  if (!window_) return {input[0], input[1]};
  detail::expect_real_cells(sweep(input), input);
  return swept_shape(input, sweep(input));
}

void Pool2D::compute(ConstView x, View y, Record& /*record*/) const {
  detail::reduce_windows(x.data(), y.data(), y.size(), sweep(x.shape()), reduce_);
}

void Pool2D::compute_gradients(const Backward& pass, Record& /*record*/) const {
  if (!derivative_) {
    fail("{}: backward needs the function's derivative; pass one after it, as (window, y, slopes)", describe());
  }
  const Sweep windows = sweep(pass.x.shape());
  const Index largest = std::min(windows.taps(), windows.inputs());
  // Windows may overlap, so each plane stays on one thread.
  parallel_for(pass.x.size() / windows.inputs(), 8 * windows.inputs(), [&](Index begin, Index end) {
    std::fill(pass.dx.data() + begin * windows.inputs(), pass.dx.data() + end * windows.inputs(), 0.0F);
    Scratch scratch;
    float* const slopes = scratch.reserve(largest);
    const auto spread = [&](Index at, std::span<float> values, const detail::WindowCells& cells) {
      std::fill_n(slopes, values.size(), 0.0F);
      derivative_(values, pass.y[at], {slopes, values.size()});
      cells.each([&, dy = pass.dy[at]](Index number, Index position) { pass.dx[position] += slopes[number] * dy; });
    };
    detail::for_each_window(pass.x.data(), windows, begin * windows.rows.output, end * windows.rows.output, spread);
  });
}

}  // namespace minicnn
