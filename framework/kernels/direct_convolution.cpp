// Convolution as one matrix product: a table of pixels and a table of taps address a padded copy of the images.
#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/convolution.hpp>

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

namespace minicnn::kernels {
namespace {

// One axis of images with zeros around them.
struct PaddedAxis {
  Index size;
  Index before;
  Index padded;

  PaddedAxis(Index cells, Index zeros_before, Index reach)
      : size(cells), before(zeros_before), padded(std::max(reach, zeros_before + cells)) {}
};

// Images with a border of zeros: a copy, unless no border is needed.
class PaddedImages {
 public:
  PaddedImages(Images images, Index channels, PaddedAxis rows, PaddedAxis columns, bool needs_slack)
      : column_step(images.layout == Layout::channels_last ? channels : 1),
        row_step(columns.padded * column_step),
        channel_step(images.layout == Layout::channels_last ? 1 : rows.padded * row_step),
        image_step(rows.padded * columns.padded * channels),
        data(images.data) {
    if (rows.padded == rows.size && columns.padded == columns.size && !needs_slack) return;
    float* const padded = scratch_.reserve(images.count * image_step + kPanel);
    std::fill_n(padded + images.count * image_step, kPanel, 0.0F);
    const Index width = columns.size * column_step;
    const Index planes = images.count * channels / column_step;
    parallel_for(planes * rows.padded, row_step, [&](Index begin, Index end) {
      for (Index line = begin; line < end;) {
        const Index row = line % rows.padded - rows.before;
        const bool real = row >= 0 && row < rows.size;
        const Index lines = real ? std::min(rows.size - row, end - line) : 1;
        const float* const from = images.data + (real ? (line / rows.padded * rows.size + row) * width : 0);
        pad_rows(from, width, padded + line * row_step, row_step, lines, columns.before * column_step, real ? width : 0,
                 row_step);
        line += lines;
      }
    });
    data = padded;
  }

  const Index column_step;
  const Index row_step;
  const Index channel_step;
  const Index image_step;
  const float* data;

 private:
  Scratch scratch_;
};

struct Steps {
  Index count;
  Index step;
};

// The offsets of a three-level grid, innermost last: only a stride if they happen to be evenly spaced.
Offsets grid(Steps outer, Steps middle, Steps inner, Scratch& scratch) {
  if (middle.count * inner.count == 1) return {outer.step};
  if ((middle.count == 1 || middle.step == inner.count * inner.step) &&
      (outer.count == 1 || outer.step == middle.count * inner.count * inner.step)) {
    return {inner.step};
  }
  Index* const table = scratch.reserve<Index>(outer.count * middle.count * inner.count);
  Index* next = table;
  for (Index i = 0; i < outer.count; ++i) {
    for (Index j = 0; j < middle.count; ++j) {
      const Index start = i * outer.step + j * middle.step;
#pragma omp simd
      for (Index k = 0; k < inner.count; ++k) next[k] = start + k * inner.step;
      next += inner.count;
    }
  }
  return {.table = table};
}

// A depthwise convolution is one product whose columns each read their own channel; any other is a product per group.
struct Products {
  Index count;
  Index columns;  // of C
  Index per_tap;  // channels summed over

  Products(const ConvShape& shape, Direction direction)
      : count(shape.depthwise() ? 1 : shape.groups),
        columns((direction == Direction::forward ? shape.out_channels : shape.in_channels) / count),
        per_tap((direction == Direction::forward ? shape.in_channels : shape.out_channels) / shape.groups) {}
};

// The input as a matrix: a row per output pixel, a column per weight of a filter.
class Patches {
 public:
  Patches(const ConvShape& shape, Images x)
      : images(x, shape.in_channels, padded(shape.sweep.rows), padded(shape.sweep.columns),
               shape.depthwise() && shape.in_channels % kPanel != 0) {
    const auto& [rows, columns] = shape.sweep;
    const Index channels = shape.in_channels / shape.groups;
    pixels = grid({x.count, images.image_step}, {rows.output, rows.stride * images.row_step},
                  {columns.output, columns.stride * images.column_step}, pixel_table_);
    taps = grid({channels, images.channel_step}, {rows.kernel, rows.dilation * images.row_step},
                {columns.kernel, columns.dilation * images.column_step}, tap_table_);
    group_step = channels * images.channel_step;
  }

  PaddedImages images;
  Offsets pixels;
  Offsets taps;
  Index group_step;

 private:
  static PaddedAxis padded(const AxisSweep& axis) { return {axis.input, axis.before, axis.reach()}; }

  Scratch pixel_table_;
  Scratch tap_table_;
};

// With a stride, an input cell is reached only by the taps of its own phase: its place in the stride.
using Phase = std::pair<Index, Index>;

Phase phase_of_tap(const Sweep& sweep, Index tap) {
  return {tap / sweep.columns.kernel * sweep.rows.dilation % sweep.rows.stride,
          tap % sweep.columns.kernel * sweep.columns.dilation % sweep.columns.stride};
}

std::span<const Index> taps_by_phase(const Sweep& sweep, Scratch& scratch) {
  const std::span taps(scratch.reserve<Index>(sweep.taps()), sweep.taps());
  std::iota(taps.begin(), taps.end(), 0);
  std::ranges::sort(taps, {}, [&](Index tap) { return std::pair(phase_of_tap(sweep, tap), tap); });
  return taps;
}

class Direct final : public ConvAlgorithm {
 public:
  // With many channels, the numbers of one patch would lie in too many cache lines.
  bool reads_row_major(const ConvShape& shape) const override { return shape.in_channels < 8 && !shape.depthwise(); }

  Index rows_per_image(const ConvShape& shape) const override { return shape.sweep.outputs(); }

  Index packed_size(const ConvShape& shape, Direction direction) const override {
    const Products products(shape, direction);
    return products.count * kernels::packed_size(products.per_tap * shape.sweep.taps(), products.columns);
  }

  void pack(const ConvShape& shape, Direction direction, const float* weights, float* packed) const override {
    const Products products(shape, direction);
    const Index taps = shape.sweep.taps();
    const Index depth = products.per_tap * taps;
    const Index size = kernels::packed_size(depth, products.columns);
    Scratch scratch;
    for (Index group = 0; group < products.count; ++group, weights += depth * products.columns, packed += size) {
      if (direction == Direction::forward) {
        pack_transposed(weights, packed, depth, products.columns);
        continue;
      }
      // Rows (tap, output channel) with the taps of a phase together, and a column per input channel.
      const std::span order = taps_by_phase(shape.sweep, scratch);
      parallel_for(depth, products.columns * 4, [&](Index begin, Index end) {
        for (Index row = begin; row < end; ++row) {
          const float* const from =
              weights + row % products.per_tap * products.columns * taps + order[row / products.per_tap];
          for (Index column = 0; column < products.columns; column += kPanel) {
            float* const to = packed + column * depth + row * kPanel;
            const Index width = std::min(kPanel, products.columns - column);
            for (Index j = 0; j < kPanel; ++j) to[j] = j < width ? from[(column + j) * taps] : 0;
          }
        }
      });
    }
  }

  bool forward(const ConvShape& shape, const float* packed, Images x, float* y, Epilogue epilogue) const override {
    const Products products(shape, Direction::forward);
    const Patches patches(shape, x);
    multiply({.m = x.count * shape.sweep.outputs(),
              .n = products.columns,
              .k = shape.filter_size(),
              .batch = products.count,
              .a = patches.images.data,
              .a_rows = patches.pixels,
              .a_depth = patches.taps,
              .a_batch = patches.group_step,
              .a_per_column = shape.depthwise(),
              .b = packed,
              .b_panel = shape.filter_size() * kPanel,
              .b_batch = kernels::packed_size(shape.filter_size(), products.columns),
              .c = y,
              .c_rows = {shape.out_channels},
              .c_batch = products.columns,
              .epilogue = epilogue});
    return true;
  }

  // Each phase of the input is a convolution of dy at stride 1, with that phase's taps walked backwards.
  bool input_gradient(const ConvShape& shape, const float* packed, Images dy, float* dx) const override {
    const auto& [rows, columns] = shape.sweep;
    const auto margin = [](const AxisSweep& axis) {
      return std::max<Index>((axis.kernel - 1) * axis.dilation - axis.before, 0) / axis.stride;
    };
    const auto padded_axis = [&](const AxisSweep& axis) {
      return PaddedAxis(axis.output, margin(axis), margin(axis) + (axis.input - 1 + axis.before) / axis.stride + 1);
    };
    const PaddedImages padded(dy, shape.out_channels, padded_axis(rows), padded_axis(columns),
                              shape.depthwise() && shape.out_channels % kPanel != 0);
    const Products products(shape, Direction::backward);
    const Index depth = products.per_tap * shape.sweep.taps();
    Scratch order_table, tap_table, source_table, target_table;
    const std::span order = taps_by_phase(shape.sweep, order_table);
    Index* const taps = tap_table.reserve<Index>(depth);

    for (Index top = 0; top < std::min(rows.stride, rows.input); ++top) {
      for (Index left = 0; left < std::min(columns.stride, columns.input); ++left) {
        const Phase phase{(top + rows.before) % rows.stride, (left + columns.before) % columns.stride};
        const auto own =
            std::ranges::equal_range(order, phase, {}, [&](Index t) { return phase_of_tap(shape.sweep, t); });
        Index k = 0;
        for (const Index tap : own) {
          const Index row = margin(rows) + (top - rows.source(0, tap / columns.kernel)) / rows.stride;
          const Index column = margin(columns) + (left - columns.source(0, tap % columns.kernel)) / columns.stride;
          for (Index c = 0; c < products.per_tap; ++c)
            taps[k++] = row * padded.row_step + column * padded.column_step + c;
        }
        const Index height = divide_up(rows.input - top, rows.stride);
        const Index width = divide_up(columns.input - left, columns.stride);
        const Index dx_row = columns.input * shape.in_channels;
        multiply({.m = dy.count * height * width,
                  .n = products.columns,
                  .k = k,
                  .batch = products.count,
                  .a = padded.data,
                  .a_rows = grid({dy.count, padded.image_step}, {height, padded.row_step}, {width, padded.column_step},
                                 source_table),
                  .a_depth = {.table = taps},
                  .a_batch = products.per_tap,
                  .a_per_column = shape.depthwise(),
                  .b = packed + (own.begin() - order.begin()) * products.per_tap * kPanel,
                  .b_panel = depth * kPanel,
                  .b_batch = kernels::packed_size(depth, products.columns),
                  .c = dx + top * dx_row + left * shape.in_channels,
                  .c_rows = grid({dy.count, rows.input * dx_row}, {height, rows.stride * dx_row},
                                 {width, columns.stride * shape.in_channels}, target_table),
                  .c_batch = products.columns});
      }
    }
    return true;
  }

  // The sums are (products, filter size, output channels of a product).
  Index sums_size(const ConvShape& shape) const override { return shape.out_channels * shape.filter_size(); }

  void sum_weight_gradient(const ConvShape& shape, Images x, const float* dy, float* sums,
                           bool accumulate) const override {
    const Products products(shape, Direction::forward);
    const Patches patches(shape, x);
    multiply({.m = shape.filter_size(),
              .n = products.columns,
              .k = x.count * shape.sweep.outputs(),
              .batch = products.count,
              .a = patches.images.data,
              .a_rows = patches.taps,
              .a_depth = patches.pixels,
              .a_batch = patches.group_step,
              .a_per_column = shape.depthwise(),
              .b = dy,
              .b_row = shape.out_channels,
              .b_batch = products.columns,
              .c = sums,
              .c_rows = {products.columns},
              .c_batch = shape.filter_size() * products.columns,
              .accumulate = accumulate});
  }

  bool unpack_sums(const ConvShape& shape, const float* sums, float* weight_gradient) const override {
    const Products products(shape, Direction::forward);
    transpose(sums, weight_gradient, products.count, shape.filter_size(), products.columns);
    return true;
  }
};

}  // namespace

const ConvAlgorithm& ConvAlgorithm::direct() {
  static const Direct algorithm;
  return algorithm;
}

}  // namespace minicnn::kernels
