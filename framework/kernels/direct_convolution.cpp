// Convolution as one matrix product: a table of pixels and a table of taps address a padded copy of the images.
#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/convolution.hpp>
#include <minicnn/framework/kernels/depthwise.hpp>
#include <minicnn/framework/kernels/patches.hpp>
#include <minicnn/framework/kernels/scattered_gradient.hpp>

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

namespace minicnn::kernels {
namespace {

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

// One image is cut into bands of rows, so that each padded copy fits L2 and each thread has its own. If the
// weights outweigh the image, it stays whole, and the threads share out the weights.
Index forward_bands(const ConvShape& shape) {
  constexpr Index kBandFloats = 32768;
  constexpr Index kLeastPixels = 12;
  const Index input = shape.in_channels * shape.sweep.inputs();
  const Index weights = shape.out_channels * shape.filter_size();
  const Index team = weights * shape.sweep.outputs() < 8 * parallel_threshold() ? 1 : free_threads();
  if (weights > 4 * input || shape.sweep.outputs() < team * kLeastPixels) return 1;
  return std::min(round_up(divide_up(input, kBandFloats), team), shape.sweep.rows.output);
}

// Each phase of the input is a convolution of dy at stride 1, with that phase's taps walked backwards.
void input_gradient(const ConvShape& shape, const float* packed, Images dy, float* dx) {
  const AxisSweep& rows = shape.sweep.rows;
  const AxisSweep& columns = shape.sweep.columns;
  const auto margin = [](const AxisSweep& axis) {
    return std::max<Index>((axis.kernel - 1) * axis.dilation - axis.before, 0) / axis.stride;
  };
  const auto padded_axis = [&](const AxisSweep& axis) {
    return PaddedAxis{axis.output, margin(axis), margin(axis) + (axis.input - 1 + axis.before) / axis.stride + 1};
  };
  const PaddedImages padded(dy, shape.out_channels, padded_axis(rows), padded_axis(columns),
                            shape.depthwise() && shape.out_channels % kPanel != 0);
  const Products products(shape, Direction::backward);
  const Index depth = products.per_tap * shape.sweep.taps();
  Scratch order_table, tap_table, source_table, target_table;
  const std::span order = taps_by_phase(shape.sweep, order_table);
  auto* const taps = tap_table.reserve<Index>(depth);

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
}

void sum_weight_gradient(const ConvShape& shape, Images x, const float* dy, float* sums, bool accumulate) {
  const Products products(shape, Direction::forward);
  const Patches patches(shape, x, 0, shape.sweep.rows.output);
  multiply({.m = shape.filter_size(),
            .n = products.columns,
            .k = patches.count,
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

class Direct final : public ConvAlgorithm {
 public:
  int number() const override { return 0; }

  // With many channels, the numbers of one patch would lie in too many cache lines.
  bool reads_row_major(const ConvShape& shape) const override { return shape.in_channels < 8 && !shape.depthwise(); }

  Index rows_per_image(const ConvShape& shape) const override { return shape.sweep.outputs(); }

  Index packed_size(const ConvShape& shape, Direction direction) const override {
    if (direction == Direction::backward && scattered::pays(shape)) return scattered::packed_size(shape);
    const Products products(shape, direction);
    return products.count * kernels::packed_size(products.per_tap * shape.sweep.taps(), products.columns);
  }

  void pack(const ConvShape& shape, Direction direction, const float* weights, float* packed) const override {
    if (direction == Direction::backward && scattered::pays(shape)) return scattered::pack(shape, weights, packed);
    const Products products(shape, direction);
    const Index taps = shape.sweep.taps();
    const Index depth = products.per_tap * taps;
    const Index size = kernels::packed_size(depth, products.columns);
    Scratch scratch;
    for (Index group = 0; group < products.count; ++group, weights += depth * products.columns, packed += size) {
      if (direction == Direction::forward || has_depthwise_kernel(shape)) {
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
    if (has_depthwise_kernel(shape)) {
      convolve_depthwise(shape.sweep, shape.in_channels, packed, x, y, epilogue);
      return true;
    }
    const Products products(shape, Direction::forward);
    const Index rows = shape.sweep.rows.output;
    const Index height = divide_up(rows, x.count > 1 ? 1 : forward_bands(shape));
    parallel_tasks(divide_up(rows, height), [&](Index band) {
      const Index top = band * height;
      const Patches patches(shape, x, top, std::min(height, rows - top));
      const Index start = top * shape.sweep.columns.output * shape.out_channels;
      multiply({.m = patches.count,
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
                .c = y + start,
                .c_rows = {shape.out_channels},
                .c_batch = products.columns,
                .epilogue = epilogue.from(start)});
    });
    return true;
  }

  bool backward(const ConvShape& shape, const float* packed, const Gradients& pass) const override {
    if (has_depthwise_kernel(shape)) {
      depthwise_gradients(shape.sweep, shape.in_channels, packed, pass);
      return true;
    }
    if (pass.sums != nullptr) sum_weight_gradient(shape, pass.x, pass.dy.data, pass.sums, pass.accumulate);
    if (pass.dx != nullptr) {
      (scattered::pays(shape) ? scattered::input_gradient : input_gradient)(shape, packed, pass.dy, pass.dx);
    }
    return true;
  }

  // The sums are (products, filter size, output channels of a product).
  Index sums_size(const ConvShape& shape) const override { return shape.out_channels * shape.filter_size(); }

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
