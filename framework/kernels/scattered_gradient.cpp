#include <minicnn/framework/kernels/scattered_gradient.hpp>

#include <minicnn/framework/base/memory.hpp>

#include <algorithm>

namespace minicnn::kernels::scattered {

bool pays(const ConvShape& shape) {
  if (shape.groups != 1 || shape.sweep.columns.dilation != 1 || shape.sweep.taps() == 1) return false;
  const Index window_rows = shape.sweep.rows.kernel * whole_vectors(shape.sweep.columns.kernel * shape.in_channels);
  const Index work = (shape.out_channels + 2) * whole_vectors(shape.filter_size()) + 6 * window_rows;
  return work < shape.out_channels * shape.sweep.taps() * whole_vectors(shape.in_channels);
}

Index packed_size(const ConvShape& shape) { return shape.out_channels * whole_vectors(shape.filter_size()); }

void pack(const ConvShape& shape, const float* weights, float* packed) {
  const Index row = whole_vectors(shape.filter_size());
  std::fill_n(packed, packed_size(shape), 0.0F);
  for (Index out = 0; out < shape.out_channels; ++out) {
    transpose_block(weights + out * shape.filter_size(), shape.sweep.taps(), packed + out * row, shape.in_channels,
                    shape.in_channels, shape.sweep.taps());
  }
}

void input_gradient(const ConvShape& shape, const float* packed, Images dy, float* dx) {
  constexpr Index kBandFloats = 16384;
  const auto& [rows, columns] = shape.sweep;
  const Index channels = shape.in_channels;
  const Index window = whole_vectors(shape.filter_size());
  const Index band = std::clamp<Index>(kBandFloats / (columns.output * window), 1, rows.output);
  const Index dx_row = columns.input * channels;
  const Index padded_row = std::max(columns.reach(), columns.before + columns.input) * channels;
  const Index padded_size = std::max(rows.reach(), rows.before + rows.input) * padded_row + kPanel;
  Scratch window_scratch, image_scratch;
  float* const windows = window_scratch.reserve(band * columns.output * window);
  float* const padded = image_scratch.reserve(padded_size);

  for (Index image = 0; image < dy.count; ++image) {
    std::fill_n(padded, padded_size, 0.0F);
    for (Index top = 0; top < rows.output; top += band) {
      const Index height = std::min(band, rows.output - top);
      multiply({.m = height * columns.output,
                .n = window,
                .k = shape.out_channels,
                .a = dy.data + (image * rows.output + top) * columns.output * shape.out_channels,
                .a_rows = {shape.out_channels},
                .b = packed,
                .b_row = window,
                .c = windows,
                .c_rows = {window}});
      // Down the columns: a load that partly overlaps a recent store would have to wait for it.
      add_runs(windows, padded + top * rows.stride * padded_row, columns.kernel * channels,
               {columns.output, window, columns.stride * channels},
               {rows.kernel, columns.kernel * channels, rows.dilation * padded_row},
               {height, columns.output * window, rows.stride * padded_row});
    }
    pad_rows(padded + rows.before * padded_row + columns.before * channels, padded_row,
             dx + image * rows.input * dx_row, dx_row, rows.input, 0, dx_row, dx_row);
  }
}

}  // namespace minicnn::kernels::scattered
