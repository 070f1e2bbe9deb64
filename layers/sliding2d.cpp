#include <minicnn/layers/sliding2d.hpp>

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/detail/fail.hpp>

namespace minicnn {
namespace {

// For the patches of output row `line`, counted over all images: calls `visit(in patches, in images)` with the
// positions of each element that is not padding. The images are channels-last.
template <class Visit>
void for_each_patch_cell(const Sweep& sweep, Index channels, Index line, const Visit& visit) {
  const auto& [rows, columns] = sweep;
  const Index taps = sweep.taps();
  const Index i = line % rows.output;
  const TapRange down = rows.real_taps(i);
  for (Index j = 0; j < columns.output; ++j) {
    const TapRange across = columns.real_taps(j);
    const Index patch = (line * columns.output + j) * channels * taps;
    for (Index r = down.first; r < down.end; ++r) {
      const Index row = line / rows.output * rows.input + rows.source(i, r);
      for (Index c = across.first; c < across.end; ++c) {
        const Index tap = patch + r * columns.kernel + c;
        const Index pixel = (row * columns.input + columns.source(j, c)) * channels;
        for (Index channel = 0; channel < channels; ++channel) visit(tap + channel * taps, pixel + channel);
      }
    }
  }
}

}  // namespace

Sliding2D::Sliding2D(const Window& window, AnyLayer layer) : window_(window.checked("Sliding2D", 1)) {
  add_child("layer", std::move(layer));
}

Sliding2D Sliding2D::from_config(const Config& config, const std::vector<NamedLayer>& children) {
  if (children.size() != 1) fail("Sliding2D: expected 1 layer inside, got {}", children.size());
  return {Window::from_config(config), children.front().layer};
}

// Channels-last output is the layer's own output, one row per pixel.
Traits Sliding2D::traits() const {
  return {.needs_input = false,
          .needs_output = false,
          .can_skip_dx = true,
          .layouts = Layouts::channels_last,
          .per_sample = layer().traits().per_sample,
          .sample_rank = 3};
}

Shape Sliding2D::child_input_shape(Index /*position*/, const Shape& input) const {
  const Sweep sweep = window_.over(input);
  return {Shape{input[0], sweep.rows.output, sweep.columns.output}.elements(),
          Shape{input[1], sweep.rows.kernel, sweep.columns.kernel}.elements()};
}

Shape Sliding2D::infer_shape(const Shape& input) const {
  expect_images(input);
  const Shape patches = child_input_shape(0, input);
  const Shape results = child_shape(0, patches);
  if (results.rank() < 1 || results[0] != patches[0]) {
    fail("expected a layer that gives one row for each of the patches {}, got {}", patches, results);
  }
  return swept_shape(input.with(1, results.elements_from(1)), window_.over(input));
}

void Sliding2D::compute(ConstView x, View y, Record& record) const {
  const Sweep sweep = window_.over(x.shape());
  const Shape shape = child_input_shape(0, x.shape());
  Scratch scratch;
  const View patches(record.keep_or(scratch, 0, shape.elements()), shape, Layout::row_major, record.recording());
  const Index per_line = sweep.columns.output * shape[1];
  parallel_for(x.shape()[0] * sweep.rows.output, 4 * per_line, [&](Index begin, Index end) {
    for (Index line = begin; line < end; ++line) {
      if (sweep.pads()) std::fill_n(patches.data() + line * per_line, per_line, 0.0F);
      for_each_patch_cell(sweep, x.shape()[1], line, [&](Index to, Index from) { patches[to] = x[from]; });
    }
  });
  record.forward(0, layer(), patches, View(y.data(), child_shape(0, shape), Layout::row_major, y.lasting()));
}

void Sliding2D::compute_gradients(const Backward& pass, Record& record) const {
  const Sweep sweep = window_.over(pass.x.shape());
  const Shape shape = child_input_shape(0, pass.x.shape());
  Scratch scratch;
  const View patches(pass.dx ? scratch.reserve(shape.elements()) : nullptr, shape);
  record.backward(0, layer(), ConstView(pass.dy.data(), child_shape(0, shape)), patches);
  if (!pass.dx) return;
  const Index images = pass.dx.shape()[0];
  // Patches may overlap, so each image stays on one thread.
  parallel_for(images, 4 * shape.elements() / images, [&](Index begin, Index end) {
    std::ranges::fill(pass.dx.samples(begin, end - begin), 0.0F);
    for (Index line = begin * sweep.rows.output; line < end * sweep.rows.output; ++line) {
      for_each_patch_cell(sweep, pass.dx.shape()[1], line, [&](Index from, Index to) { pass.dx[to] += patches[from]; });
    }
  });
}

std::unique_ptr<Layer> Sliding2D::shallow_copy() const {
  return std::make_unique<Sliding2D>(window_, children().front().layer);
}

}  // namespace minicnn
