// Both gradients of a channels-last depthwise convolution: each dy is loaded once, and meets each of its inputs once.
#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/depthwise.hpp>
#include <minicnn/framework/kernels/targets.hpp>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "minicnn/framework/kernels/depthwise_gradients.cpp"
#include <hwy/foreach_target.h>

#include <minicnn/framework/kernels/simd.hpp>

HWY_BEFORE_NAMESPACE();
namespace minicnn::kernels::HWY_NAMESPACE {
namespace {

// One row of dy, and the rows of x and dx under it that are not padding.
struct GradientRow {
  const float* dy;
  const float* x;
  float* dx;
  Index x_step;
  Index x_rows;
  const float* weights;  // of the first such row; it and the sums lie in panels
  float* sums;
  Index panel_step;
  Index begin;  // the channels to do
  Index end;
};

// kPixels neighbouring outputs from `first` on. Unless it is ragged, a block lies inside the output, and only its
// outermost columns can be padding.
template <int kPixels, int kWidth, int kStride, bool kRagged>
HWY_NOINLINE void spread_block(const GradientRow& shared_row, const AxisSweep& columns, Index channels, Index first) {
  constexpr int kColumns = (kPixels - 1) * kStride + kWidth;
  const GradientRow row = shared_row;  // a copy, which the stores cannot alias
  const Index left = first * kStride - columns.before;
  const Index inputs = columns.input;
  const Index outputs = columns.output - first;
  for_each_vector(row.begin, row.end, [&](Index c, auto lanes) MINICNN_INLINE {
    Vector dy[kPixels];
    unrolled<kPixels>([&](int p) MINICNN_INLINE {
      dy[p] = !kRagged || p < outputs ? lanes.load(row.dy + (first + p) * channels + c) : hn::Zero(kFloats);
    });
    for (Index r = 0; r < row.x_rows; ++r) {
      const Index taps = c / kPanel * row.panel_step + c % kPanel + r * kWidth * kPanel;
      // Calls `visit(offset, each_use)` for each real column, where `each_use(f)` calls f(dy, tap).
      const auto each_column = [&](const auto& visit) MINICNN_INLINE {
        Index at = r * row.x_step + (left - 1) * channels + c;
        unrolled<kColumns>([&](auto column) MINICNN_INLINE {
          constexpr int kColumn = decltype(column)::value;
          at += channels;
          constexpr bool kChecks = kRagged || kColumn < kWidth / 2 || kColumn >= kColumns - kWidth / 2;
          if (kChecks && static_cast<std::size_t>(left + kColumn) >= static_cast<std::size_t>(inputs)) return;
          visit(at, [&](const auto& use) MINICNN_INLINE {
            unrolled<kPixels>([&](auto p) MINICNN_INLINE {
              constexpr int kTap = kColumn - decltype(p)::value * kStride;
              if constexpr (kTap >= 0 && kTap < kWidth) {
                if (!kRagged || p < outputs) use(dy[p], kTap);
              }
            });
          });
        });
      };
      Vector per_tap[kWidth];
      if (row.x != nullptr) {
        unrolled<kWidth>([&](int t) MINICNN_INLINE { per_tap[t] = hn::Load(kFloats, row.sums + taps + t * kPanel); });
        each_column([&](Index at, const auto& each_use) MINICNN_INLINE {
          const Vector input = lanes.load(row.x + at);
          each_use([&](Vector gradient, int t)
                       MINICNN_INLINE { per_tap[t] = hn::MulAdd(input, gradient, per_tap[t]); });
        });
        unrolled<kWidth>([&](int t) MINICNN_INLINE { hn::Store(per_tap[t], kFloats, row.sums + taps + t * kPanel); });
      }
      if (row.dx != nullptr) {
        unrolled<kWidth>([&](int t)
                             MINICNN_INLINE { per_tap[t] = hn::Load(kFloats, row.weights + taps + t * kPanel); });
        // Each store waits for the next column's load, which a partial vector overlaps.
        Vector pending = hn::Zero(kFloats);
        float* pending_at = nullptr;
        each_column([&](Index at, const auto& each_use) MINICNN_INLINE {
          Vector sum = lanes.load(row.dx + at);
          if (pending_at != nullptr) lanes.store(pending, pending_at);
          each_use([&](Vector gradient, int t) MINICNN_INLINE { sum = hn::MulAdd(per_tap[t], gradient, sum); });
          pending = sum;
          pending_at = row.dx + at;
        });
        if (pending_at != nullptr) lanes.store(pending, pending_at);
      }
    }
  });
}

template <int kWidth, int kStride>
void spread_row(const GradientRow& row, const AxisSweep& columns, Index channels) {
  constexpr int kLong = 6, kShort = 3;
  const bool little_padding = has_little_padding(columns);
  Index first = 0;
  for (; little_padding && first + kLong <= columns.output; first += kLong) {
    spread_block<kLong, kWidth, kStride, false>(row, columns, channels, first);
  }
  for (; first < columns.output; first += kShort)
    spread_block<kShort, kWidth, kStride, true>(row, columns, channels, first);
}

void depthwise_gradients(const Sweep& sweep, Index channels, const float* packed, const Gradients& pass) {
  const AxisSweep& rows = sweep.rows;
  const AxisSweep& columns = sweep.columns;
  const auto kernel = columns.kernel == 3 ? (columns.stride == 1 ? spread_row<3, 1> : spread_row<3, 2>)
                                          : (columns.stride == 1 ? spread_row<5, 1> : spread_row<5, 2>);
  const Index x_row = columns.input * channels;
  const Index lines = pass.dy.count * rows.output;
  const Index part = divide_up(2048, columns.output);  // lines that are summed on their own, to keep float32 accurate
  const Index panel = sweep.taps() * kPanel;
  if (pass.dx != nullptr) std::fill_n(pass.dx, pass.dy.count * rows.input * x_row, 0.0F);
  if (pass.sums != nullptr && !pass.accumulate) std::fill_n(pass.sums, sweep.taps() * channels, 0.0F);

  parallel_for(divide_up(channels, kPanel), lines * columns.output * panel, [&](Index first_panel, Index end_panel) {
    const Index begin = first_panel * kPanel;
    const Index end = std::min(end_panel * kPanel, channels);
    Scratch scratch;
    float* const sums = scratch.reserve(end_panel * panel);
    for (Index top = 0; top < lines; top += part) {
      std::fill(sums + first_panel * panel, sums + end_panel * panel, 0.0F);
      for (Index line = top, image = top / rows.output, i = top % rows.output; line < std::min(top + part, lines);
           ++line) {
        if (const TapRange taps = rows.real_taps(i); taps.size() > 0) {
          const Index x_start = (image * rows.input + rows.source(i, taps.first)) * x_row;
          const Index first_tap = taps.first * columns.kernel * kPanel;
          kernel({.dy = pass.dy.data + line * columns.output * channels,
                  .x = pass.sums != nullptr ? pass.x.data + x_start : nullptr,
                  .dx = pass.dx != nullptr ? pass.dx + x_start : nullptr,
                  .x_step = rows.dilation * x_row,
                  .x_rows = taps.size(),
                  .weights = pass.dx != nullptr ? packed + first_tap : nullptr,
                  .sums = sums + first_tap,
                  .panel_step = panel,
                  .begin = begin,
                  .end = end},
                 columns, channels);
        }
        if (++i == rows.output) i = 0, ++image;
      }
      for (Index tap = 0; pass.sums != nullptr && tap < sweep.taps(); ++tap) {
        for_each_vector(begin, end, [&](Index c, auto lanes) MINICNN_INLINE {
          float* const total = pass.sums + tap * channels + c;
          const Vector sum = hn::Load(kFloats, sums + c / kPanel * panel + tap * kPanel + c % kPanel);
          lanes.store(hn::Add(lanes.load(total), sum), total);
        });
      }
    }
  });
}

}  // namespace
}  // namespace minicnn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace minicnn::kernels {

HWY_EXPORT(depthwise_gradients);

void depthwise_gradients(const Sweep& sweep, Index channels, const float* packed, const Gradients& pass) {
  HWY_DYNAMIC_DISPATCH(depthwise_gradients)(sweep, channels, packed, pass);
}

}  // namespace minicnn::kernels
#endif
