// 3x3 convolution by Winograd's algorithm: transform a block of tiles, do 36 matrix products, transform back.
#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/convolution.hpp>
#include <minicnn/framework/kernels/winograd_transforms.hpp>

#include <algorithm>
#include <atomic>

namespace minicnn::kernels {
namespace {

using winograd::kPoints;
using winograd::kTile;
using winograd::Points;
using winograd::Tiling;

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
    from = {shape.in_channels, rows.input, columns.input, 0, 0, rows.before, columns.before};
    to = {shape.out_channels, rows.output, columns.output, 0, 0};
    if (direction == Direction::backward) {  // a convolution too, with flipped filters and the rest of the padding
      from = {shape.out_channels, rows.output, columns.output, 0, 0, 2 - rows.before, 2 - columns.before};
      to = {shape.in_channels, rows.input, columns.input, 0, 0};
    }
    from.tiles_down = to.tiles_down = divide_up(to.height, kTile);
    from.tiles_across = to.tiles_across = divide_up(to.width, kTile);
  }

  Index per_image() const { return to.tiles_down * to.tiles_across; }

  // Even blocks of tiles that fit L2 once transformed, but at least `least`, to repay reading the weights.
  Index block(Index tiles, Index least) const {
    const Index wanted = std::max(least, kL2Floats / (kPoints * (from.channels + to.channels)));
    return divide_up(tiles, std::max<Index>((tiles + wanted / 2) / wanted, 1));
  }
};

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
          multiply({.m = count,
                    .n = whole_vectors(channels),
                    .k = in_channels,
                    .batch = kPoints,
                    .a = in.data,
                    .a_rows = {in.row},
                    .a_batch = in.matrix,
                    .b = packed + channel * in_channels,
                    .b_panel = in_channels * kPanel,
                    .b_batch = matrix_size(in_channels, out_channels),
                    .c = out.data,
                    .c_rows = {out.row},
                    .c_batch = out.matrix});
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
    const bool backward = direction == Direction::backward;
    const Index row_step = backward ? shape.filter_size() : 9;
    const Index column_step = backward ? 9 : shape.filter_size();
    parallel_for(divide_up(columns, kPanel) * depth, 2 * kPoints * kPanel, [&](Index begin, Index end) {
      for (Index line = begin; line < end; ++line) {
        const Index column = line / depth * kPanel;
        float filters[9 * kPanel];
        if (columns - column < kPanel) std::ranges::fill(filters, 0.0F);
        transpose_block(weights + line % depth * row_step + column * column_step, column_step, filters, kPanel,
                        std::min(kPanel, columns - column), 9);
        winograd::transform_filters(filters, backward, packed + line * kPanel, matrix_size(depth, columns));
      }
    });
  }

  bool forward(const ConvShape& shape, const float* packed, Images x, float* y, Epilogue epilogue) const override {
    return convolve(Tilings(shape, Direction::forward), packed, x, y, epilogue);
  }

  bool input_gradient(const ConvShape& shape, const float* packed, Images dy, float* dx) const override {
    return convolve(Tilings(shape, Direction::backward), packed, dy, dx, {});
  }

  // The sums are the gradient of the transformed weights: 36 matrices (in channels, out channels).
  Index sums_size(const ConvShape& shape) const override { return packed_size(shape, Direction::forward); }

  void sum_weight_gradient(const ConvShape& shape, Images x, const float* dy, float* sums,
                           bool accumulate) const override {
    const Tilings tilings(shape, Direction::forward);
    const Index tiles = x.count * tilings.per_image();
    // Every block reads and writes all the sums, so blocks are longer than in forward.
    const Index block =
        tilings.block(tiles, std::clamp<Index>(std::min(shape.in_channels, shape.out_channels), 32, 128));
    Scratch in_scratch, out_scratch;
    const Points in = reserve_points(in_scratch, block, shape.in_channels);
    const Points out = reserve_points(out_scratch, block, shape.out_channels);
    clear_padding(out, block, shape.out_channels);
    for (Index first = 0; first < tiles; first += block) {
      const Index count = std::min(block, tiles - first);
      parallel_for(count, 3 * kPoints * (shape.in_channels + shape.out_channels), [&](Index begin, Index end) {
        winograd::transform_input(x.data, tilings.from, first + begin, end - begin, in.from_row(begin));
        winograd::transform_gradient(dy, tilings.to, first + begin, end - begin, out.from_row(begin));
      });
      multiply({.m = shape.in_channels,
                .n = out.row,
                .k = count,
                .batch = kPoints,
                .a = in.data,
                .a_depth = {in.row},
                .a_batch = in.matrix,
                .b = out.data,
                .b_row = out.row,
                .b_batch = out.matrix,
                .c = sums,
                .c_rows = {out.row},
                .c_batch = matrix_size(shape.in_channels, shape.out_channels),
                .accumulate = accumulate || first > 0});
    }
  }

  bool unpack_sums(const ConvShape& shape, const float* sums, float* weight_gradient) const override {
    const Index panels = divide_up(shape.out_channels, kPanel);
    std::atomic<bool> finite = true;
    parallel_for(shape.in_channels * panels, 2 * kPoints * kPanel, [&](Index begin, Index end) {
      for (Index line = begin; line < end; ++line) {
        const Index column = line % panels * kPanel;
        float filters[9 * kPanel];
        if (!winograd::transform_filter_gradients(sums + line * kPanel,
                                                  matrix_size(shape.in_channels, shape.out_channels), filters)) {
          finite = false;
        }
        transpose_block(filters, kPanel, weight_gradient + column * shape.filter_size() + line / panels * 9,
                        shape.filter_size(), 9, std::min(kPanel, shape.out_channels - column));
      }
    });
    return finite;
  }
};

}  // namespace

const ConvAlgorithm& ConvAlgorithm::winograd() {
  static const Winograd algorithm;
  return algorithm;
}

bool ConvAlgorithm::winograd_pays(const ConvShape& shape, Index images) {
  const auto fits = [](const AxisSweep& axis) { return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1; };
  if (shape.groups != 1 || !fits(shape.sweep.rows) || !fits(shape.sweep.columns)) return false;
  // In multiply-adds. Transforming one channel of a tile takes as long as about 200, and with few tiles
  // the products wait for their weights, as if there were 4.
  const Index tiles = std::max<Index>(images * winograd().rows_per_image(shape), 4);
  const Index pairs = shape.in_channels * round_up(shape.out_channels, 8);
  const Index transforms = 200 * (round_up(shape.in_channels, 8) + round_up(shape.out_channels, 8));
  return tiles * (kPoints * pairs + transforms) < images * shape.sweep.outputs() * 9 * pairs;
}

}  // namespace minicnn::kernels
