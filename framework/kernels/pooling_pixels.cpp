// Pooling in channels-last memory, forward and backward. Windows are clipped to the image, so padding is never read.
#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/pooling_passes.hpp>
#include <minicnn/framework/kernels/targets.hpp>

#include <algorithm>
#include <atomic>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "minicnn/framework/kernels/pooling_pixels.cpp"
#include <hwy/foreach_target.h>

#include <minicnn/framework/kernels/pooling_reducers.hpp>

HWY_BEFORE_NAMESPACE();
namespace minicnn::kernels::HWY_NAMESPACE {
namespace {

// The windows of an image.
class Windows {
 public:
  explicit Windows(const Pooling& pooling)
      : rows_(list_windows(pooling, pooling.sweep.rows, row_table_.reserve<AxisWindow>(pooling.sweep.rows.output))),
        columns_(list_windows(pooling, pooling.sweep.columns,
                              column_table_.reserve<AxisWindow>(pooling.sweep.columns.output))),
        pooling_(pooling) {}

  // For each window of an output row, and a few vectors of channels at a time to share the loops' overhead, calls
  // `body(vectors, lanes, c, j, divisor, first, each_cell)`. `each_cell(f)` calls f(position) in row order.
  template <class Body>
  HWY_INLINE void for_each_in_row(Index i, const Body& body) const {
    const Index channels = pooling_.channels;
    const AxisSweep across = pooling_.sweep.columns;
    const Index row_step = pooling_.sweep.rows.dilation * across.input;
    const AxisWindow row = rows_[i];
    for (Index j = 0; j < across.output; ++j) {
      const AxisWindow column = columns_[j];
      const Index first = row.first * across.input + column.first;
      const auto each_cell = [&](const auto& visit) MINICNN_INLINE {
        for (Index down = 0, start = first; down < row.count; ++down, start += row_step) {
          for (Index tap = 0; tap < column.count; ++tap) visit(start + tap * across.dilation);
        }
      };
      const auto run = [&]<int kCount>(auto lanes, Index c) MINICNN_INLINE {
        body(std::integral_constant<int, kCount>(), lanes, c, j, row.divisor * column.divisor, first, each_cell);
      };
      Index c = 0;
      for (; c + 4 * kLanes <= channels; c += 4 * kLanes) run.template operator()<4>(Whole{}, c);
      if (c + 2 * kLanes <= channels) run.template operator()<2>(Whole{}, c), c += 2 * kLanes;
      for_each_vector(c, channels,
                      [&](Index rest, auto lanes) MINICNN_INLINE { run.template operator()<1>(lanes, rest); });
    }
  }

 private:
  Scratch row_table_;
  Scratch column_table_;
  const AxisWindow* rows_;
  const AxisWindow* columns_;
  const Pooling& pooling_;
};

template <class R>
HWY_NOINLINE bool pool_row(const Windows& windows, Index i, Index channels, const float* x, float* y, Argmax* argmax) {
  auto watch = NanWatch<R>::start();
  windows.for_each_in_row(i, [&](auto vectors, auto lanes, Index c, Index j, Index divisor, Index first,
                                 const auto& each_cell) MINICNN_INLINE {
    constexpr int kCount = decltype(vectors)::value;
    R reducers[kCount] = {};  // an implicit constructor would be compiled without the instruction set
    unrolled<kCount>([&](int v) MINICNN_INLINE { reducers[v] = R::empty(splat_position(first)); });
    each_cell([&](Index cell) MINICNN_INLINE {
      const float* const from = x + cell * channels + c;
      unrolled<kCount>([&](int v)
                           MINICNN_INLINE { reducers[v].add(lanes.load(from + v * kLanes), splat_position(cell)); });
    });
    unrolled<kCount>([&](int v) MINICNN_INLINE {
      const Index out = j * channels + c + v * kLanes;
      lanes.store(R::kAverages ? hn::Div(reducers[v].value, splat(static_cast<float>(divisor))) : reducers[v].value,
                  y + out);
      if (R::kLocates && argmax != nullptr) lanes.store(reducers[v].position, argmax + out);
      watch.see(reducers[v]);
    });
  });
  return watch.clear();
}

bool pool_pixels(const PoolingPass& pass) {
  const Pooling& pooling = pass.pooling;
  const auto operands = std::get<Operands<float>>(pass.operands);
  const Windows windows(pooling);
  const Index rows = pooling.sweep.rows.output;
  const Index y_row = pooling.sweep.columns.output * pooling.channels;
  return with_reducer<float>(pass.reduction, [&]<class R>(std::type_identity<R>) {
    std::atomic<bool> clear = true;
    parallel_for(pooling.images * rows, y_row * pooling.sweep.taps(), [&](Index begin, Index end) {
      for (Index line = begin; line < end; ++line) {
        const float* const image = operands.x + line / rows * pooling.sweep.inputs() * pooling.channels;
        Argmax* const argmax = pass.argmax != nullptr ? pass.argmax + line * y_row : nullptr;
        if (!pool_row<R>(windows, line % rows, pooling.channels, image, operands.y + line * y_row, argmax))
          clear = false;
      }
    });
    return clear.load();
  });
}

template <bool kRoutes, bool kAdds>
HWY_NOINLINE void spread_row(const Windows& windows, Index i, Index channels, const float* dy, const Argmax* argmax,
                             float* dx) {
  windows.for_each_in_row(i, [&](auto vectors, auto lanes, Index c, Index j, [[maybe_unused]] Index divisor, Index,
                                 const auto& each_cell) MINICNN_INLINE {
    constexpr int kCount = decltype(vectors)::value;
    Vector gradients[kCount];
    Positions winners[kCount];
    unrolled<kCount>([&](int v) MINICNN_INLINE {
      const Index out = j * channels + c + v * kLanes;
      gradients[v] = lanes.load(dy + out);
      if constexpr (kRoutes) {
        winners[v] = lanes.load(argmax + out);
      } else {
        gradients[v] = hn::Div(gradients[v], splat(static_cast<float>(divisor)));
      }
    });
    each_cell([&](Index cell) MINICNN_INLINE {
      unrolled<kCount>([&](int v) MINICNN_INLINE {
        float* const to = dx + cell * channels + c + v * kLanes;
        Vector share = gradients[v];
        if constexpr (kRoutes) {
          share = hn::IfThenElseZero(hn::RebindMask(kFloats, hn::Eq(winners[v], splat_position(cell))), share);
        }
        lanes.store(kAdds ? hn::Add(share, lanes.load(to)) : share, to);
      });
    });
  });
}

// Whether the windows cover each cell exactly once.
bool partitions(const AxisSweep& axis) {
  return !axis.adaptive && axis.dilation == 1 && axis.kernel == axis.stride && axis.reach() >= axis.before + axis.input;
}

void spread_pixels(const Pooling& pooling, const float* dy, const Argmax* argmax, float* dx, bool accumulate) {
  const Windows windows(pooling);
  const AxisSweep& rows = pooling.sweep.rows;
  const bool adds = accumulate || !partitions(rows) || !partitions(pooling.sweep.columns);
  const auto kernel = argmax != nullptr ? (adds ? spread_row<true, true> : spread_row<true, false>)
                                        : (adds ? spread_row<false, true> : spread_row<false, false>);
  const Index y_row = pooling.sweep.columns.output * pooling.channels;
  const Index x_row = pooling.sweep.columns.input * pooling.channels;
  // Windows may overlap, so a thread takes whole images. Rows are zeroed just before their first use.
  parallel_for(pooling.images, rows.input * x_row, [&](Index begin, Index end) {
    for (Index image = begin; image < end; ++image) {
      float* const to = dx + image * rows.input * x_row;
      Index zeroed = adds && !accumulate ? 0 : rows.input;
      for (Index i = 0; i < rows.output; ++i) {
        const auto [first, count] = rows.cells(i);
        const Index needed =
            std::max(zeroed, i + 1 == rows.output ? rows.input : first + (count - 1) * rows.dilation + 1);
        std::fill(to + zeroed * x_row, to + needed * x_row, 0.0F);
        zeroed = needed;
        const Index out = (image * rows.output + i) * y_row;
        kernel(windows, i, pooling.channels, dy + out, argmax != nullptr ? argmax + out : nullptr, to);
      }
    }
  });
}

}  // namespace
}  // namespace minicnn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace minicnn::kernels {

HWY_EXPORT(pool_pixels);
HWY_EXPORT(spread_pixels);

bool pool_pixels(const PoolingPass& pass) { return HWY_DYNAMIC_DISPATCH(pool_pixels)(pass); }

void spread_pixels(const Pooling& pooling, const float* dy, const Argmax* argmax, float* dx, bool accumulate) {
  HWY_DYNAMIC_DISPATCH(spread_pixels)(pooling, dy, argmax, dx, accumulate);
}

}  // namespace minicnn::kernels
#endif
