// 3x3 and 5x5 convolution by Winograd's algorithm: transform some tiles, do 36 matrix products, transform back.
#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/convolution.hpp>
#include <minicnn/framework/kernels/winograd_transforms.hpp>

#include <algorithm>
#include <atomic>
#include <utility>

namespace minicnn::kernels {
namespace {

using winograd::kPoints;
using winograd::Points;
using winograd::Tiling;

constexpr Index kMostTaps = 25;
constexpr Index kL2Floats = 65536;  // half of a small L2

// One more line than needed keeps the 36 matrices off each other's cache sets.
Index matrix_size(Index rows, Index columns) { return packed_size(rows, columns) | kPanel; }

Points reserve_points(Scratch& scratch, Index tiles, Index channels) {
  const Index matrix = matrix_size(tiles, channels);
  return {scratch.reserve(kPoints * matrix), round_up(channels, kPanel), matrix};
}

// Zeros the columns that pad each row to whole panels, which the transforms leave unwritten or read.
void clear_padding(Points points, Index tiles, Index channels) {
  for (Index i = 0; channels < points.row && i < kPoints; ++i) {
    pad_rows(points.data, 0, points.data + i * points.matrix + channels, points.row, tiles, 0, 0,
             points.row - channels);
  }
}

// The tiles of the image that a convolution writes, and of the one that it reads.
struct Tilings {
  Tiling from;
  Tiling to;

  Tilings(const ConvShape& shape, Direction direction) {
    const auto& [rows, columns] = shape.sweep;
    const Index tile = 7 - rows.kernel;
    from = {tile, shape.in_channels, rows.input, columns.input, 0, 0, rows.before, columns.before};
    to = {tile, shape.out_channels, rows.output, columns.output, 0, 0};
    if (direction == Direction::backward) {  // a convolution too, with flipped filters and the rest of the padding
      std::swap(from, to);
      from.top = rows.kernel - 1 - std::exchange(to.top, 0);
      from.left = rows.kernel - 1 - std::exchange(to.left, 0);
    }
    from.tiles_down = to.tiles_down = divide_up(to.height, tile);
    from.tiles_across = to.tiles_across = divide_up(to.width, tile);
  }

  Index per_image() const { return to.tiles_down * to.tiles_across; }

  // Even blocks of tiles that fit L2 once transformed, but at least `least`, to repay reading the weights.
  Index block(Index tiles, Index least) const {
    const Index wanted = std::max(least, kL2Floats / (kPoints * (from.channels + to.channels)));
    return divide_up(tiles, std::max<Index>((tiles + wanted / 2) / wanted, 1));
  }
};

// The 36 products of `count` tiles, for the output channels from `channel` on.
void multiply_points(const Tilings& tilings, Points in, Index count, const float* packed, Index channel, Index channels,
                     Points out) {
  const Index depth = tilings.from.channels;
  multiply({.m = count,
            .n = whole_vectors(channels),
            .k = depth,
            .batch = kPoints,
            .a = in.data,
            .a_rows = {in.row},
            .a_batch = in.matrix,
            .b = packed + channel * depth,
            .b_panel = depth * kPanel,
            .b_batch = matrix_size(depth, tilings.to.channels),
            .c = out.data,
            .c_rows = {out.row},
            .c_batch = out.matrix});
}

// Where the filter from one channel to another starts in the weights, seen in one direction.
struct FilterSteps {
  Index from;
  Index to;

  FilterSteps(const ConvShape& shape, Direction direction) : from(shape.sweep.taps()), to(shape.in_channels * from) {
    if (direction == Direction::backward) std::swap(from, to);
  }
};

// Groups too narrow to fill a vector run as one, with zeros between them. This calls `visit(grouped, dense)` with
// the two places of each output channel's weights.
template <class Visit>
void for_each_filter(const ConvShape& shape, const Visit& visit) {
  for (Index out = 0; out < shape.out_channels; ++out) {
    const Index group = out / (shape.out_channels / shape.groups);
    visit(out * shape.filter_size(), (out * shape.groups + group) * shape.filter_size());
  }
}

Index dense_size(const ConvShape& shape) { return shape.out_channels * shape.in_channels * shape.sweep.taps(); }

// The weights' gradient can come from either convolution: from x to y, or from dy to dx. The second shares its
// transform of dy with the input's gradient, but needs more tiles if the output is smaller than the input.
Direction direction_of_sums(const ConvShape& shape) {
  const bool as_few =
      8 * Tilings(shape, Direction::backward).per_image() <= 9 * Tilings(shape, Direction::forward).per_image();
  return as_few ? Direction::backward : Direction::forward;
}

// A task transforms a block of tiles, and computes some output channels of it, so threads share nothing that they
// write. No element's bits depend on how the tasks are cut.
bool convolve(const Tilings& tilings, const float* packed, Images x, float* y, Epilogue epilogue) {
  const Index in_channels = tilings.from.channels;
  const Index out_channels = tilings.to.channels;
  const Index tiles = x.count * tilings.per_image();
  const Index team = free_threads();
  const Index least = std::clamp<Index>(std::min(in_channels, out_channels) / 4, 12, 64);
  Index blocks = divide_up(tiles, tilings.block(tiles, least));
  if (tiles >= team * least / 2) blocks = round_up(blocks, team);
  // With too few tiles to go round, threads each transform them all, and share out the weights.
  const Index panels = divide_up(out_channels, kPanel);
  const Index groups = std::clamp<Index>(team / blocks, 1, panels);

  std::atomic<bool> finite = true;
  parallel_for(
      blocks * groups, tiles / blocks * kPoints * in_channels * out_channels / groups / 4, [&](Index begin, Index end) {
        Scratch in_scratch, out_scratch;
        for (Index task = begin; task < end; ++task) {
          const Index first = tiles * (task / groups) / blocks;
          const Index count = tiles * (task / groups + 1) / blocks - first;
          const Index channel = panels * (task % groups) / groups * kPanel;
          const Index channels = std::min(panels * (task % groups + 1) / groups * kPanel, out_channels) - channel;
          const Points in = reserve_points(in_scratch, count, in_channels);
          const Points out = reserve_points(out_scratch, count, channels);
          winograd::transform_input(x.data, tilings.from, first, count, in);
          multiply_points(tilings, in, count, packed, channel, channels, out);
          if (!winograd::transform_output(out, tilings.to, first, count, channels, y + channel,
                                          epilogue.from(channel, channel))) {
            finite = false;
          }
        }
      });
  return finite;
}

class Winograd final : public ConvAlgorithm {
 public:
  int number() const override { return 1; }
  bool reads_row_major(const ConvShape& /*shape*/) const override { return false; }

  Index rows_per_image(const ConvShape& shape) const override { return Tilings(shape, Direction::forward).per_image(); }

  Index packed_size(const ConvShape& shape, Direction direction) const override {
    const Tilings tilings(shape, direction);
    return kPoints * matrix_size(tilings.from.channels, tilings.to.channels);
  }

  void pack(const ConvShape& shape, Direction direction, const float* weights, float* packed) const override {
    const Tilings tilings(shape, direction);
    const Index depth = tilings.from.channels;
    const Index columns = tilings.to.channels;
    const FilterSteps steps(shape, direction);
    Scratch scratch;
    if (shape.groups > 1) {
      float* const dense = scratch.reserve(dense_size(shape));
      std::fill_n(dense, dense_size(shape), 0.0F);
      for_each_filter(shape,
                      [&](Index from, Index to) { std::copy_n(weights + from, shape.filter_size(), dense + to); });
      weights = dense;
    }
    parallel_for(divide_up(columns, kPanel) * depth, 2 * kPoints * kPanel, [&](Index begin, Index end) {
      for (Index line = begin; line < end; ++line) {
        const Index column = line / depth * kPanel;
        float filters[kMostTaps * kPanel];
        if (columns - column < kPanel) std::ranges::fill(filters, 0.0F);
        transpose_block(weights + line % depth * steps.from + column * steps.to, steps.to, filters, kPanel,
                        std::min(kPanel, columns - column), shape.sweep.taps());
        winograd::transform_filters(filters, shape.sweep.rows.kernel, direction == Direction::backward,
                                    packed + line * kPanel, matrix_size(depth, columns));
      }
    });
  }

  bool forward(const ConvShape& shape, const float* packed, Images x, float* y, Epilogue epilogue) const override {
    return convolve(Tilings(shape, Direction::forward), packed, x, y, epilogue);
  }

  bool backward(const ConvShape& shape, const float* packed, const Gradients& pass) const override {
    const Direction direction = direction_of_sums(shape);
    const bool together = direction == Direction::backward && pass.sums != nullptr;
    if (pass.dx != nullptr && !together &&
        !convolve(Tilings(shape, Direction::backward), packed, pass.dy, pass.dx, {})) {
      return false;
    }
    if (pass.sums == nullptr) return true;

    const Tilings tilings(shape, direction);
    const Index depth = tilings.from.channels;
    const Index columns = tilings.to.channels;
    const Index tiles = pass.dy.count * tilings.per_image();
    // Every block reads and writes all the sums, so blocks are longer than in forward.
    const Index block = tilings.block(tiles, std::clamp<Index>(std::min(depth, columns), 32, 128));
    Scratch in_scratch, out_scratch;
    const Points in = reserve_points(in_scratch, block, depth);
    const Points out = reserve_points(out_scratch, block, columns);
    clear_padding(out, block, columns);
    std::atomic<bool> finite = true;
    for (Index first = 0; first < tiles; first += block) {
      const Index count = std::min(block, tiles - first);
      parallel_for(count, 3 * kPoints * (depth + columns), [&](Index begin, Index end) {
        winograd::transform_input((together ? pass.dy : pass.x).data, tilings.from, first + begin, end - begin,
                                  in.from_row(begin));
        winograd::transform_gradient((together ? pass.x : pass.dy).data, tilings.to, first + begin, end - begin,
                                     out.from_row(begin));
      });
      multiply({.m = depth,
                .n = out.row,
                .k = count,
                .batch = kPoints,
                .a = in.data,
                .a_depth = {in.row},
                .a_batch = in.matrix,
                .b = out.data,
                .b_row = out.row,
                .b_batch = out.matrix,
                .c = pass.sums,
                .c_rows = {out.row},
                .c_batch = matrix_size(depth, columns),
                .accumulate = pass.accumulate || first > 0});
      if (!together || pass.dx == nullptr) continue;
      multiply_points(tilings, in, count, packed, 0, columns, out);
      parallel_for(count, 3 * kPoints * columns, [&](Index begin, Index end) {
        if (!winograd::transform_output(out.from_row(begin), tilings.to, first + begin, end - begin, columns, pass.dx,
                                        {})) {
          finite = false;
        }
      });
    }
    return finite;
  }

  // The sums are the gradient of the transformed weights: 36 matrices (channels read, channels written).
  Index sums_size(const ConvShape& shape) const override { return packed_size(shape, direction_of_sums(shape)); }

  bool unpack_sums(const ConvShape& shape, const float* sums, float* weight_gradient) const override {
    const Direction direction = direction_of_sums(shape);
    const Tilings tilings(shape, direction);
    const FilterSteps steps(shape, direction);
    const Index depth = tilings.from.channels;
    const Index columns = tilings.to.channels;
    const Index panels = divide_up(columns, kPanel);
    Scratch scratch;
    float* const dense = shape.groups > 1 ? scratch.reserve(dense_size(shape)) : weight_gradient;
    std::atomic<bool> finite = true;
    parallel_for(depth * panels, 2 * kPoints * kPanel, [&](Index begin, Index end) {
      for (Index line = begin; line < end; ++line) {
        const Index column = line % panels * kPanel;
        float filters[kMostTaps * kPanel];
        if (!winograd::transform_filter_gradients(sums + line * kPanel, matrix_size(depth, columns),
                                                  shape.sweep.rows.kernel, direction == Direction::backward, filters)) {
          finite = false;
        }
        transpose_block(filters, kPanel, dense + column * steps.to + line / panels * steps.from, steps.to,
                        shape.sweep.taps(), std::min(kPanel, columns - column));
      }
    });
    if (shape.groups > 1) {
      for_each_filter(
          shape, [&](Index to, Index from) { std::copy_n(dense + from, shape.filter_size(), weight_gradient + to); });
    }
    return finite;
  }
};

}  // namespace

const ConvAlgorithm& ConvAlgorithm::winograd() {
  static const Winograd algorithm;
  return algorithm;
}

bool ConvAlgorithm::winograd_pays(const ConvShape& shape, Index images) {
  const Index side = shape.sweep.rows.kernel;
  const auto fits = [&](const AxisSweep& axis) {
    return axis.kernel == side && axis.stride == 1 && axis.dilation == 1;
  };
  if (shape.depthwise() || (side != 3 && side != 5) || !fits(shape.sweep.rows) || !fits(shape.sweep.columns))
    return false;
  // In multiply-adds. Transforming one channel of a tile takes as long as about 230, and with few tiles
  // the products wait for their weights, as if there were 4.
  const Index tiles = std::max<Index>(images * winograd().rows_per_image(shape), 4);
  const Index pairs = shape.in_channels * whole_vectors(shape.out_channels);
  const Index transforms = 230 * (whole_vectors(shape.in_channels) + whole_vectors(shape.out_channels));
  const Index direct_pairs = shape.in_channels * whole_vectors(shape.out_channels / shape.groups);
  return tiles * (kPoints * pairs + transforms) < images * shape.sweep.outputs() * shape.sweep.taps() * direct_pairs;
}

}  // namespace minicnn::kernels
