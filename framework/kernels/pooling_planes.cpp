// Pooling in row-major memory. Rows of padding are skipped; columns of padding are masked, or come from a copy.
#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/pooling_passes.hpp>
#include <minicnn/framework/kernels/targets.hpp>

#include <algorithm>
#include <atomic>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "minicnn/framework/kernels/pooling_planes.cpp"
#include <hwy/foreach_target.h>

#include <minicnn/framework/kernels/pooling_reducers.hpp>

HWY_BEFORE_NAMESPACE();
namespace minicnn::kernels::HWY_NAMESPACE {
namespace {

// A vector of every `stride`th element. kStride is the stride if it is 1 or 2, else 0.
template <int kStride, class T>
HWY_INLINE auto load_every(const T* from, [[maybe_unused]] Index stride, [[maybe_unused]] Index count) {
  const hn::ScalableTag<T> d;
  if constexpr (kStride == 1 || kLanesOf<T> == 1) {
    return hn::LoadU(d, from);
  } else if constexpr (kStride == 2) {
    return alternate_lanes<T, false>(hn::LoadU(d, from), hn::LoadU(d, from + kLanesOf<T>));
  } else {
    HWY_ALIGN T picked[kLanesOf<T>] = {};
    for (Index i = 0; i < std::min(count, kLanesOf<T>); ++i) picked[i] = from[i * stride];
    return hn::Load(d, picked);
  }
}

// Read in place, the padding of a row holds the ends of its neighbours. `start` is the column of the first lane.
template <class R, class T = R::Element>
HWY_INLINE void mask_padding(typename R::Values& cells, Index start, Index width) {
  const hn::ScalableTag<T> d;
  const auto lanes_before = [&](Index column) MINICNN_INLINE {
    return hn::FirstN(d, std::clamp<Index>(column - start, 0, kLanesOf<T>));
  };
  if (start < 0) cells = hn::IfThenElse(lanes_before(0), hn::Set(d, R::kNeutral), cells);
  if (start + kLanesOf<T> > width) cells = hn::IfThenElse(lanes_before(width), cells, hn::Set(d, R::kNeutral));
}

// Some output rows of one plane, or whole planes that follow each other.
template <class T>
struct Band {
  const T* x;  // the input row `x_top`, from the start of its padding
  Index x_top;
  Index x_row;
  T* y;
  Argmax* argmax;
  const T* y_limit;  // a whole vector may spill into later rows, up to here: they are written afterwards
  const AxisWindow* windows;
  Index rows;
  Index planes = 1;
};

// Per output column, in whole vectors.
template <class T>
struct ColumnTables {
  const T* divisors;
  const Argmax* first_cells;
};

// kWidth is the kernel's width if that is fixed at compile time, else 0.
template <class R, int kStride, int kWidth, class T = R::Element>
HWY_NOINLINE bool pool_band(const Sweep& sweep, const Band<T> band, const ColumnTables<T> tables) {
  const AxisSweep columns = sweep.columns;
  const Index row_dilation = sweep.rows.dilation;
  const Index row_step = row_dilation * band.x_row;
  const Index width = kWidth != 0 ? kWidth : columns.kernel;
  const Index dilation = kStride == 2 ? 1 : columns.dilation;
  const Index stride = kStride != 0 ? kStride : columns.stride;
  const hn::ScalableTag<T> d;
  const hn::ScalableTag<Argmax> positions;
  auto watch = NanWatch<R>::start();

  const T* plane = band.x;
  for (Index line = 0, i = 0; line < band.planes * band.rows; ++line, ++i) {
    if (i == band.rows) i = 0, plane += sweep.inputs();
    const AxisWindow window = band.windows[i];
    for (Index j = 0; j < columns.output; j += kLanesOf<T>) {
      const T* const row = plane + (window.first - band.x_top) * band.x_row + j * stride;
      const Index count = columns.output - j;
      Positions at = hn::Zero(positions);
      R reducer = R::empty(at);
      if constexpr (R::kLocates) {
        const Positions row_start = splat_position(window.first * columns.input);
        reducer.position = hn::Add(row_start, hn::LoadU(positions, tables.first_cells + j));
        at = hn::Add(hn::Mul(hn::Iota(positions, static_cast<Argmax>(j)), splat_position(stride)),
                     hn::Sub(row_start, splat_position(columns.before)));
      }
      const auto each_row = [&](const auto& visit) MINICNN_INLINE {
        if (kWidth != 0 && window.count == kWidth) {
          unrolled<kWidth>([&](int r) MINICNN_INLINE { visit(row + r * row_step, r); });
        } else {
          for (Index r = 0; r < window.count; ++r) visit(row + r * row_step, r);
        }
      };
      const auto each_tap = [&]<int kEvery>(const auto& visit) MINICNN_INLINE {
        if constexpr (kWidth != 0) {
          unrolled<(kWidth + kEvery - 1) / kEvery>([&](int tap) MINICNN_INLINE { visit(tap * kEvery); });
        } else {
          for (Index tap = 0; tap < width; tap += kEvery) visit(tap);
        }
      };
      if constexpr (kStride == 2 && R::kAnyOrder) {
        // Down the columns first: one pair of vectors then serves two taps, and is taken apart only once.
        each_tap.template operator()<2>([&](Index tap) MINICNN_INLINE {
          R lower = R::empty(at), upper = lower;
          each_row([&](const T* cells, Index r) MINICNN_INLINE {
            lower.add(hn::LoadU(d, cells + tap), at, r == 0);
            upper.add(hn::LoadU(d, cells + tap + kLanesOf<T>), at, r == 0);
          });
          const auto probe = hn::Add(reducer.probe, hn::Add(lower.probe, upper.probe));
          if constexpr (kWidth == 3) {
            mask_padding<R>(lower.value, 2 * j + tap - columns.before, columns.input);
            mask_padding<R>(upper.value, 2 * j + tap - columns.before + kLanesOf<T>, columns.input);
          }
          reducer.add(alternate_lanes<T, false>(lower.value, upper.value), at, tap == 0);
          if (tap + 1 < width) reducer.add(alternate_lanes<T, true>(lower.value, upper.value), at);
          reducer.probe = probe;
        });
      } else {
        each_row([&](const T* cells, Index r) MINICNN_INLINE {
          each_tap.template operator()<1>([&](Index tap) MINICNN_INLINE {
            reducer.add(load_every<kStride>(cells + tap * dilation, stride, count),
                        hn::Add(at, splat_position(r * row_dilation * columns.input + tap * dilation)));
          });
        });
      }
      if constexpr (R::kAverages) {
        const auto divisor = hn::Mul(hn::LoadU(d, tables.divisors + j), hn::Set(d, static_cast<T>(window.divisor)));
        reducer.value = hn::Div(reducer.value, divisor);
      }
      watch.see(reducer);

      const Index out = line * columns.output + j;
      const auto store = [&](auto lanes) MINICNN_INLINE {
        lanes.store(reducer.value, band.y + out);
        if constexpr (R::kLocates) {
          if (band.argmax != nullptr) lanes.store(reducer.position, band.argmax + out);
        }
      };
      band.y_limit - (band.y + out) >= kLanesOf<T> ? store(Whole{}) : store(Partial{count});
    }
  }
  return watch.clear();
}

template <class R, class T = R::Element>
auto choose_band_kernel(const AxisSweep& columns) {
  if (columns.stride == 1) return pool_band<R, 1, 0>;
  if (columns.stride != 2 || columns.dilation != 1) return pool_band<R, 0, 0>;
  if constexpr (std::is_same_v<T, float>) {  // the commonest windows, unrolled
    if (columns.kernel == 2) return pool_band<R, 2, 2>;
    if (columns.kernel == 3) return pool_band<R, 2, 3>;
  }
  return pool_band<R, 2, 0>;
}

template <class R, class T = R::Element>
bool pool_all_planes(const Pooling& pooling, Operands<T> operands, Argmax* argmax) {
  const AxisSweep& rows = pooling.sweep.rows;
  const AxisSweep& columns = pooling.sweep.columns;
  Scratch window_table, divisor_table, first_cell_table;
  const AxisWindow* const windows = list_windows(pooling, rows, window_table.reserve<AxisWindow>(rows.output));
  const Index padded_outputs = round_up(columns.output, kLanesOf<T>);
  T* const divisors = divisor_table.reserve<T>(padded_outputs);
  auto* const first_cells = first_cell_table.reserve<Argmax>(padded_outputs);
  for (Index j = 0; j < padded_outputs; ++j) {
    const Index cell = std::min(j, columns.output - 1);
    if constexpr (R::kAverages) divisors[j] = static_cast<T>(pooling.divisor(columns, cell));
    if constexpr (R::kLocates) first_cells[j] = static_cast<Argmax>(columns.cells(cell).first);
  }

  constexpr Index kBandBytes = 16384;        // a padded copy stays in L1
  constexpr Index kSlack = 4 * kLanesOf<T>;  // how far the last vector of a row may read past it
  const Index x_row = std::max(columns.reach(), columns.before + columns.input);
  const Index overhang = x_row - columns.input + kSlack;
  const bool masks_padding =
      R::kAnyOrder && std::is_same_v<T, float> && columns.kernel == 3 && columns.stride == 2 && columns.dilation == 1;
  const Index span = (rows.kernel - 1) * rows.dilation + 1;
  const Index band_rows = std::max(kBandBytes / Index{sizeof(T)} / x_row, 4 * span) / rows.stride + 1;
  const Index bands = divide_up(rows.output, band_rows);
  const T* const x_end = operands.x + pooling.planes() * pooling.sweep.inputs();
  const auto kernel = choose_band_kernel<R>(columns);
  const auto first_output = [&](Index item) {
    return item / bands * pooling.sweep.outputs() + item % bands * band_rows * columns.output;
  };

  std::atomic<bool> clear = true;
  parallel_for(pooling.planes() * bands, pooling.sweep.inputs() / bands, [&](Index begin, Index end) {
    Scratch scratch;
    T* copy = nullptr;
    const T* const y_limit = operands.y + first_output(end);
    Index out = first_output(begin);
    const T* plane = operands.x + begin / bands * pooling.sweep.inputs();
    for (Index item = begin, top = begin % bands * band_rows; item < end; ++item) {
      const Index count = std::min(band_rows, rows.output - top);
      const Index x_top = std::max<Index>(rows.source(top, 0), 0);
      const Index x_rows = std::min(rows.source(top + count - 1, rows.kernel - 1) + 1, rows.input) - x_top;
      Band<T> band{plane + x_top * columns.input,   x_top,   columns.input, operands.y + out,
                   argmax ? argmax + out : nullptr, y_limit, windows + top, count};
      const bool near_ends = band.x - operands.x < columns.before || x_end - band.x < x_rows * columns.input + overhang;
      if (near_ends || (x_row != columns.input && !masks_padding)) {
        if (copy == nullptr) {
          const Index size = std::min(band_rows * rows.stride + span, rows.input) * x_row + kSlack;
          copy = scratch.reserve<T>(size);
          std::fill_n(copy, size, R::kNeutral);
        }
        for (Index row = 0; row < x_rows; ++row) {
          const T* const from = band.x + row * columns.input;
          T* const to = copy + row * x_row + columns.before;
          for_each_vector<T>(0, columns.input,
                             [=](Index j, auto lanes) MINICNN_INLINE { lanes.store(lanes.load(from + j), to + j); });
        }
        band.x = copy;
        band.x_row = x_row;
      } else {
        band.x -= columns.before;
        if (bands == 1)
          band.planes = std::clamp<Index>((x_end - plane - overhang) / pooling.sweep.inputs(), 1, end - item);
        item += band.planes - 1;
      }
      if (!kernel(pooling.sweep, band, {divisors, first_cells})) clear = false;
      out += band.planes * count * columns.output;
      top += count;
      if (top == rows.output) top = 0, plane += band.planes * pooling.sweep.inputs();
    }
  });
  return clear;
}

bool pool_planes(const PoolingPass& pass) {
  return std::visit(
      [&]<class T>(Operands<T> operands) {
        return with_reducer<T>(pass.reduction, [&]<class R>(std::type_identity<R>) {
          return pool_all_planes<R>(pass.pooling, operands, pass.argmax);
        });
      },
      pass.operands);
}

}  // namespace
}  // namespace minicnn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace minicnn::kernels {

HWY_EXPORT(pool_planes);

bool pool_planes(const PoolingPass& pass) { return HWY_DYNAMIC_DISPATCH(pool_planes)(pass); }

}  // namespace minicnn::kernels
#endif
