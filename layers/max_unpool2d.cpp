#include <minicnn/layers/max_unpool2d.hpp>

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/kernels/pooling.hpp>
#include <minicnn/layers/detail/pooling_checks.hpp>

namespace minicnn {
namespace {

// The pooling of some images, and where its maxima are.
struct Places {
  Places(ConstView images, const Window& window)
      : pooling{images.shape()[0], images.shape()[1], images.layout(), window.over(images.shape())},
        pooled(swept_shape(images.shape(), pooling.sweep)),
        large(pooling.sweep.inputs() * pooling.depth()),
        small(pooling.sweep.outputs() * pooling.depth()) {}

  View view(float* memory, bool lasting = false) const { return {memory, pooled, pooling.layout, lasting}; }

  // y is zero but for the values. Where windows share a maximum, the last one's value stays.
  void scatter(const kernels::Argmax* argmax, const float* values, float* y) const {
    parallel_for(pooling.planes(), large, [&, depth = pooling.depth()](Index begin, Index end) {
      for (Index plane = begin; plane < end; ++plane) {
        float* const cells = y + plane * large;
        std::fill_n(cells, large, 0.0F);
        for (Index pixel = plane * small; pixel < (plane + 1) * small; pixel += depth) {
          for (Index c = 0; c < depth; ++c) cells[argmax[pixel + c] * depth + c] = values[pixel + c];
        }
      }
    });
  }

  // The gradient of scatter. A value that was overwritten gets none: going backwards, each cell is taken once.
  void gather(const kernels::Argmax* argmax, const float* dy, float* values) const {
    parallel_for(pooling.planes(), large, [&, depth = pooling.depth()](Index begin, Index end) {
      Scratch scratch;
      float* const cells = scratch.reserve(large);
      for (Index plane = begin; plane < end; ++plane) {
        std::copy_n(dy + plane * large, large, cells);
        for (Index pixel = (plane + 1) * small - depth; pixel >= plane * small; pixel -= depth) {
          for (Index c = 0; c < depth; ++c)
            values[pixel + c] = std::exchange(cells[argmax[pixel + c] * depth + c], 0.0F);
        }
      }
    });
  }

  kernels::Pooling pooling;
  Shape pooled;
  Index large;  // floats in a plane before pooling
  Index small;  // and after
};

}  // namespace

Shape detail::unpooled_shape(const Shape& values, const Indices& indices, Extent size) {
  if (values.rank() < 3 || values.rank() > 4 || values != Shape(indices.shape())) {
    fail("max_unpool_2d: expected values (N, C, h, w) or (C, h, w) and indices of the same shape, got {} and {}",
         values, Shape(indices.shape()));
  }
  if (size.height < 1 || size.width < 1) {
    fail("max_unpool_2d: expected a size of at least 1x1, got {}x{}", size.height, size.width);
  }
  const Shape result = values.with(-2, 1).with(-1, size.width).with(-2, size.height);
  for (const std::int64_t index : std::span(indices.data(), indices.size())) {
    if (index < 0 || index >= size.height * size.width) {
      fail("max_unpool_2d: expected indices within a plane of {}x{}, got {}", size.height, size.width, index);
    }
  }
  return result;
}

PoolUnpool2D::PoolUnpool2D(const Window& window, AnyLayer inner)
    : window_(window.checked("PoolUnpool2D", window.kernel)) {
  add_child("inner", std::move(inner));
}

PoolUnpool2D PoolUnpool2D::from_config(const Config& config, const std::vector<NamedLayer>& children) {
  if (children.size() != 1) fail("PoolUnpool2D: expected 1 layer inside, got {}", children.size());
  return {Window::from_config(config), children.front().layer};
}

Traits PoolUnpool2D::traits() const {
  const Traits of_inner = inner().traits();
  return {.needs_input = false,
          .needs_output = false,
          .can_skip_dx = true,
          .layouts = of_inner.layouts == Layouts::any ? Layouts::channels_last : of_inner.layouts,
          .per_sample = of_inner.per_sample,
          .sample_rank = 3};
}

Shape PoolUnpool2D::child_input_shape(Index /*position*/, const Shape& input) const {
  return swept_shape(input, window_.over(input));
}

Shape PoolUnpool2D::infer_shape(const Shape& input) const {
  expect_images(input);
  detail::expect_real_cells(window_.over(input), input);
  detail::expect_indexable(input);
  const Shape pooled = child_input_shape(0, input);
  const Shape result = child_shape(0, pooled);
  if (result != pooled) fail("expected an inner model that keeps the pooled shape {}, got {}", pooled, result);
  return input;
}

void PoolUnpool2D::compute(ConstView x, View y, Record& record) const {
  const Places places(x, window_);
  const Index count = places.pooled.elements();
  Scratch argmax_scratch, pooled_scratch, result_scratch;
  auto* const argmax =
      record.recording() ? record.keep<kernels::Argmax>(0, count) : argmax_scratch.reserve<kernels::Argmax>(count);
  const View pooled = places.view(record.keep_or(pooled_scratch, 1, count), record.recording());
  const View result = places.view(record.keep_or(result_scratch, 2, count), record.recording());
  kernels::max_pool(places.pooling, {x.data(), pooled.data()}, argmax);
  record.forward(0, inner(), pooled, result);
  places.scatter(argmax, result.data(), y.data());
}

void PoolUnpool2D::compute_gradients(const Backward& pass, Record& record) const {
  const Places places(pass.x, window_);
  const auto* const argmax = record.kept<kernels::Argmax>(0);
  Scratch result_scratch, pooled_scratch;
  const View result = places.view(result_scratch.reserve(places.pooled.elements()));
  const View pooled = places.view(pass.dx ? pooled_scratch.reserve(places.pooled.elements()) : nullptr);
  places.gather(argmax, pass.dy.data(), result.data());
  record.backward(0, inner(), result, pooled);
  if (pass.dx) kernels::max_pool_gradient(places.pooling, pooled.data(), argmax, pass.dx.data());
}

std::unique_ptr<Layer> PoolUnpool2D::shallow_copy() const {
  return std::make_unique<PoolUnpool2D>(window_, children().front().layer);
}

}  // namespace minicnn
