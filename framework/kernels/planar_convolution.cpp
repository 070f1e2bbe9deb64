// Convolution between row-major images: weights (out, filter) times shifted copies of the planes (filter, pixels).
#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/convolution.hpp>
#include <minicnn/framework/kernels/depthwise.hpp>

#include <algorithm>

namespace minicnn::kernels {
namespace {

// Writes the plane as one tap sees it, for the output rows [top, top + height).
void shift_plane(const Sweep& sweep, const float* plane, Index tap, Index top, Index height, float* to) {
  const auto& [rows, columns] = sweep;
  const Index row = rows.source(top, tap / columns.kernel);
  const Index column = columns.source(0, tap % columns.kernel);
  const Index above = std::clamp<Index>(-row, 0, height);
  const Index left = std::clamp<Index>(-column, 0, columns.output);
  const Index width = std::clamp(columns.input - column, left, columns.output) - left;
  const Index real = width == 0 ? 0 : std::clamp(rows.input - row, above, height) - above;
  std::fill_n(to, above * columns.output, 0.0F);
  if (real > 0) {
    const float* const from = plane + (row + above) * columns.input + column + left;
    float* const first = to + above * columns.output;
    if (columns.input == columns.output) {  // one long row, in which the cells that wrap around are then cleared
      const Index length = (real - 1) * columns.output + width;
      pad_rows(from, 0, first, 0, 1, left, length, real * columns.output);
      for (Index wrapped = left + width; wrapped < left + columns.output; ++wrapped) {
        for (Index i = 0; i < real - 1; ++i) first[i * columns.output + wrapped] = 0;
      }
    } else {
      pad_rows(from, columns.input, first, columns.output, real, left, width, columns.output);
    }
  }
  std::fill(to + (above + real) * columns.output, to + height * columns.output, 0.0F);
}

}  // namespace

bool planar_pays(const ConvShape& shape) {
  const Sweep& sweep = shape.sweep;
  if (shape.depthwise()) return has_depthwise_plane_kernel(sweep);
  return sweep.rows.stride == 1 && sweep.columns.stride == 1 && sweep.outputs() >= 2 * kPanel &&
         shape.out_channels / shape.groups >= 4 && (sweep.is_pointwise() || shape.filter_size() <= 64);
}

void convolve_planar(const ConvShape& shape, const float* weights, Images x, float* y, Epilogue epilogue) {
  if (shape.depthwise()) return convolve_depthwise_planes(shape.sweep, shape.in_channels, weights, x, y, epilogue);
  constexpr Index kBandFloats = 32768;  // the shifted copies stay in L2
  const Sweep& sweep = shape.sweep;
  const bool in_place = sweep.is_pointwise();
  const Index width = sweep.columns.output;
  const Index copies = shape.in_channels * sweep.taps();
  const Index band =
      in_place ? sweep.rows.output : std::clamp<Index>(kBandFloats / (copies * width), 1, sweep.rows.output);
  const Index bands = divide_up(sweep.rows.output, band);
  const Index filters = shape.out_channels / shape.groups;

  parallel_tasks(x.count * bands, [&](Index task) {
    const Index top = task % bands * band;
    const Index height = std::min(band, sweep.rows.output - top);
    const Index pixels = height * width;
    const float* const image = x.data + task / bands * shape.in_channels * sweep.inputs();
    Scratch scratch;
    float* const shifted = in_place ? nullptr : scratch.reserve(copies * band * width);
    for (Index i = 0; !in_place && i < copies; ++i) {
      shift_plane(sweep, image + i / sweep.taps() * sweep.inputs(), i % sweep.taps(), top, height,
                  shifted + i * pixels);
    }
    multiply({.m = filters,
              .n = pixels,
              .k = shape.filter_size(),
              .batch = shape.groups,
              .a = weights,
              .a_rows = {shape.filter_size()},
              .a_batch = filters * shape.filter_size(),
              .b = in_place ? image : shifted,
              .b_row = pixels,
              .b_batch = shape.filter_size() * pixels,
              .c = y + task / bands * shape.out_channels * sweep.outputs() + top * width,
              .c_rows = {sweep.outputs()},
              .c_batch = filters * sweep.outputs(),
              .epilogue = epilogue,
              .bias_per_row = true});
  });
}

}  // namespace minicnn::kernels
