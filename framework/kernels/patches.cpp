#include <minicnn/framework/kernels/patches.hpp>

#include <minicnn/framework/base/threads.hpp>

#include <algorithm>

namespace minicnn::kernels {
namespace {

PaddedAxis cells_under(AxisSweep axis, Index first, Index outputs) {
  axis.before -= first * axis.stride;
  axis.output = outputs;
  return {axis.input, axis.before, axis.reach()};
}

}  // namespace

PaddedImages::PaddedImages(Images images, Index channels, PaddedAxis rows, PaddedAxis columns, bool needs_slack) {
  const auto inside = [](const PaddedAxis& axis) { return axis.before <= 0 && axis.reach - axis.before <= axis.size; };
  const bool copies = needs_slack || !inside(rows) || !inside(columns);
  const Index height = copies ? rows.reach : rows.size;
  column_step = images.layout == Layout::channels_last ? channels : 1;
  row_step = (copies ? std::max(columns.reach, columns.before + columns.size) : columns.size) * column_step;
  channel_step = images.layout == Layout::channels_last ? 1 : height * row_step;
  const Index planes = channels / column_step;
  image_step = planes * height * row_step;
  if (!copies) {
    data = images.data - rows.before * row_step;
    return;
  }

  float* const padded = scratch_.reserve(images.count * image_step + kPanel);
  std::fill_n(padded + images.count * image_step, kPanel, 0.0F);
  const Index width = columns.size * column_step;
  const Index above = std::clamp<Index>(rows.before, 0, height);
  const Index real = std::clamp(rows.before + rows.size, above, height) - above;
  parallel_for(images.count * planes, height * row_step, [&](Index begin, Index end) {
    for (Index plane = begin; plane < end; ++plane) {
      float* const to = padded + plane * height * row_step;
      std::fill_n(to, above * row_step, 0.0F);
      if (real > 0) {
        pad_rows(images.data + (plane * rows.size + above - rows.before) * width, width, to + above * row_step,
                 row_step, real, columns.before * column_step, width, row_step);
      }
      std::fill(to + (above + real) * row_step, to + height * row_step, 0.0F);
    }
  });
  data = padded;
}

Offsets grid(Steps outer, Steps middle, Steps inner, Scratch& scratch) {
  if (middle.count * inner.count == 1) return {outer.step};
  if ((middle.count == 1 || middle.step == inner.count * inner.step) &&
      (outer.count == 1 || outer.step == middle.count * inner.count * inner.step)) {
    return {inner.step};
  }
  const Index size = middle.count * inner.count;
  auto* const table = scratch.reserve<Index>(outer.count * size);
  const auto repeat = [table](Index length, Steps steps) {  // the first `length` entries, at each further step
    for (Index i = 1; i < steps.count; ++i) {
#pragma omp simd
      for (Index k = 0; k < length; ++k) table[i * length + k] = table[k] + i * steps.step;
    }
  };
  table[0] = 0;
  repeat(1, inner);
  repeat(inner.count, middle);
  repeat(size, outer);
  return {.table = table};
}

Patches::Patches(const ConvShape& shape, Images x, Index top, Index height)
    : images(x, shape.in_channels, cells_under(shape.sweep.rows, top, height),
             cells_under(shape.sweep.columns, 0, shape.sweep.columns.output),
             shape.depthwise() && shape.in_channels % kPanel != 0),
      count(x.count * height * shape.sweep.columns.output) {
  const auto& [rows, columns] = shape.sweep;
  const Index channels = shape.in_channels / shape.groups;
  pixels = grid({x.count, images.image_step}, {height, rows.stride * images.row_step},
                {columns.output, columns.stride * images.column_step}, pixel_table_);
  taps = grid({channels, images.channel_step}, {rows.kernel, rows.dilation * images.row_step},
              {columns.kernel, columns.dilation * images.column_step}, tap_table_);
  group_step = channels * images.channel_step;
}

}  // namespace minicnn::kernels
