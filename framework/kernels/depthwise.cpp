#include <minicnn/framework/kernels/depthwise.hpp>

#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/targets.hpp>

#include <algorithm>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "minicnn/framework/kernels/depthwise.cpp"
#include <hwy/foreach_target.h>

#include <minicnn/framework/kernels/simd.hpp>

HWY_BEFORE_NAMESPACE();
namespace minicnn::kernels::HWY_NAMESPACE {
namespace {

// One row of output, and the input rows under it that are not padding.
struct OutputRow {
  const float* x;
  Index x_step;
  Index x_rows;
  const float* weights;  // of the first such row
  Index panel_step;
  float* y;
  const float* addend;
};

// kPixels neighbouring outputs from `first` on, in every channel: they share most of their inputs. Unless it is
// ragged, a block lies inside the output, and only its outermost columns can be padding.
template <int kPixels, int kWidth, int kStride, bool kRagged>
HWY_INLINE void convolve_block(const OutputRow row, const AxisSweep& columns, Index channels, Index first,
                               const Epilogue epilogue) {
  constexpr int kColumns = (kPixels - 1) * kStride + kWidth;
  const Index left = first * kStride - columns.before;
  const Index inputs = columns.input;
  const Index outputs = columns.output - first;
  for_each_vector(0, channels, [&](Index c, auto lanes) MINICNN_INLINE {
    Vector sums[kPixels];
    const Vector bias = epilogue.bias != nullptr ? lanes.load(epilogue.bias + c) : hn::Zero(kFloats);
    unrolled<kPixels>([&](int p) MINICNN_INLINE { sums[p] = bias; });
    const float* weights = row.weights + c / kPanel * row.panel_step + c % kPanel;
    Index at = (left - 1) * channels + c;
    for (Index rows_left = row.x_rows; rows_left > 0; --rows_left, at += row.x_step - kColumns * channels) {
      Vector taps[kWidth];
      unrolled<kWidth>([&](int t) MINICNN_INLINE {
        taps[t] = hn::LoadU(kFloats, weights);
        weights += kPanel;
      });
      unrolled<kColumns>([&](auto column) MINICNN_INLINE {
        at += channels;
        constexpr bool kChecks =
            kRagged || decltype(column)::value < kWidth / 2 || decltype(column)::value >= kColumns - kWidth / 2;
        if (kChecks && static_cast<std::size_t>(left + column) >= static_cast<std::size_t>(inputs)) return;
        const Vector input = lanes.load(row.x + at);
        unrolled<kPixels>([&](auto p) MINICNN_INLINE {
          constexpr int kTap = decltype(column)::value - decltype(p)::value * kStride;
          if constexpr (kTap >= 0 && kTap < kWidth) sums[p] = hn::MulAdd(input, taps[kTap], sums[p]);
        });
      });
    }
    const Index out = first * channels + c;
    if (row.addend != nullptr) {
      unrolled<kPixels>([&](int p) MINICNN_INLINE {
        if (!kRagged || p < outputs) sums[p] = hn::Add(sums[p], lanes.load(row.addend + out + p * channels));
      });
    }
    clamp_each<kPixels>(sums, epilogue.bounds);
    unrolled<kPixels>([&](int p) MINICNN_INLINE {
      if (!kRagged || p < outputs) lanes.store(sums[p], row.y + out + p * channels);
    });
  });
}

template <int kPixels, int kWidth, int kStride, bool kRagged>
HWY_NOINLINE void convolve_row(const OutputRow& row, const AxisSweep& columns, Index channels,
                               const Epilogue& epilogue) {
  for (Index next = 0; next < columns.output; next += kPixels) {
    const Index first = kRagged ? next : std::min(next, columns.output - kPixels);  // the last block moves back
    convolve_block<kPixels, kWidth, kStride, kRagged>(row, columns, channels, first, epilogue);
  }
}

// Long blocks keep more sums in flight, if they do not waste too much of the row.
template <int kWidth, int kStride>
auto choose_row_kernel(const AxisSweep& columns) {
  constexpr int kLong = 8;
  if (columns.output < 6 || !has_little_padding(columns)) return convolve_row<4, kWidth, kStride, true>;
  const bool long_fits =
      columns.output >= kLong && 5 * round_up(columns.output, kLong) <= 6 * round_up(columns.output, 6);
  return long_fits ? convolve_row<kLong, kWidth, kStride, false> : convolve_row<6, kWidth, kStride, false>;
}

void convolve_depthwise(const Sweep& sweep, Index channels, const float* packed, Images x, float* y,
                        const Epilogue& epilogue) {
  const AxisSweep& rows = sweep.rows;
  const AxisSweep& columns = sweep.columns;
  const auto choose = columns.kernel == 3 ? (columns.stride == 1 ? choose_row_kernel<3, 1> : choose_row_kernel<3, 2>)
                                          : (columns.stride == 1 ? choose_row_kernel<5, 1> : choose_row_kernel<5, 2>);
  const auto kernel = choose(columns);
  const Index x_row = columns.input * channels;
  const Index y_row = columns.output * channels;
  parallel_for(x.count * rows.output, y_row * sweep.taps() / 2, [&](Index begin, Index end) {
    for (Index line = begin, image = begin / rows.output, i = begin % rows.output; line < end; ++line) {
      const TapRange taps = rows.real_taps(i);
      kernel({.x = x.data + (image * rows.input + (taps.size() > 0 ? rows.source(i, taps.first) : 0)) * x_row,
              .x_step = rows.dilation * x_row,
              .x_rows = taps.size(),
              .weights = packed + (taps.size() > 0 ? taps.first * columns.kernel * kPanel : 0),
              .panel_step = sweep.taps() * kPanel,
              .y = y + line * y_row,
              .addend = epilogue.addend != nullptr ? epilogue.addend + line * y_row : nullptr},
             columns, channels, epilogue);
      if (++i == rows.output) i = 0, ++image;
    }
  });
}

// A plane is treated as one long row, in which a tap is a fixed offset. Taps that wrap around into the next row
// are dropped by `keep`: for each column of the kernel, all bits set at the outputs where it is inside the image.
HWY_NOINLINE void convolve_plane(const float* x, Index width, Index size, const float* weights, float bias,
                                 const float* keep, Bounds bounds, float* y) {
  Vector taps[3][3];
  unrolled<9>([&](int t) MINICNN_INLINE { taps[t / 3][t % 3] = splat(weights[t]); });
  const Vector start = splat(bias);
  const float* const keep_right = keep + round_up(size, kLanes);
  for_each_vector(0, size, [&](Index i, auto lanes) MINICNN_INLINE {
    Vector sums[3];
    unrolled<3>([&](int t) MINICNN_INLINE {
      const Vector top = hn::LoadU(kFloats, x + i + t);
      sums[t] = t == 1 ? hn::MulAdd(top, taps[0][t], start) : hn::Mul(top, taps[0][t]);
      unrolled<3, 1>([&](int r) MINICNN_INLINE {
        sums[t] = hn::MulAdd(hn::LoadU(kFloats, x + i + r * width + t), taps[r][t], sums[t]);
      });
    });
    Vector sum = hn::Add(hn::Add(sums[1], hn::And(sums[0], hn::LoadU(kFloats, keep + i))),
                         hn::And(sums[2], hn::LoadU(kFloats, keep_right + i)));
    clamp_each<1>(&sum, bounds);
    lanes.store(sum, y + i);
  });
}

void convolve_depthwise_planes(const Sweep& sweep, Index channels, const float* weights, Images x, float* y,
                               const Epilogue& epilogue) {
  const Index width = sweep.columns.input;
  const Index size = sweep.inputs();
  const Index padded = round_up(size, kLanes);
  parallel_for(x.count * channels, 4 * size, [&](Index begin, Index end) {
    Scratch keep_scratch, plane_scratch;
    float* const keep = keep_scratch.reserve(2 * padded);
    std::fill_n(keep, 2 * padded, std::bit_cast<float>(~0U));
    for (Index row = 0; row < size; row += width) keep[row] = keep[padded + row + width - 1] = 0;
    const Index margin = round_up(width + 1, kLanes);
    float* const plane = plane_scratch.reserve(padded + 2 * margin) + margin;
    std::fill_n(plane - margin, padded + 2 * margin, 0.0F);
    for (Index item = begin, c = begin % channels; item < end; ++item, c = c + 1 == channels ? 0 : c + 1) {
      const float* const from = x.data + item * size;
      for_each_vector(0, size,
                      [=](Index i, auto lanes) MINICNN_INLINE { lanes.store(lanes.load(from + i), plane + i); });
      convolve_plane(plane - width - 1, width, size, weights + 9 * c, epilogue.bias != nullptr ? epilogue.bias[c] : 0,
                     keep, epilogue.bounds, y + item * size);
    }
  });
}

}  // namespace
}  // namespace minicnn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace minicnn::kernels {

HWY_EXPORT(convolve_depthwise);
HWY_EXPORT(convolve_depthwise_planes);

void convolve_depthwise(const Sweep& sweep, Index channels, const float* packed, Images x, float* y,
                        const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(convolve_depthwise)(sweep, channels, packed, x, y, epilogue);
}

void convolve_depthwise_planes(const Sweep& sweep, Index channels, const float* weights, Images x, float* y,
                               const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(convolve_depthwise_planes)(sweep, channels, weights, x, y, epilogue);
}

}  // namespace minicnn::kernels
#endif
