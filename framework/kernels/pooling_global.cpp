// Pooling with the image as the window, which reads memory strictly in order.
#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/pooling_passes.hpp>
#include <minicnn/framework/kernels/targets.hpp>

#include <algorithm>
#include <atomic>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "minicnn/framework/kernels/pooling_global.cpp"
#include <hwy/foreach_target.h>

#include <minicnn/framework/kernels/pooling_reducers.hpp>

HWY_BEFORE_NAMESPACE();
namespace minicnn::kernels::HWY_NAMESPACE {
namespace {

// Long sums go in parts of this many steps, so that float32 keeps its accuracy.
constexpr Index kPart = 1024;

// Reduces `size` floats to one vector, in four chains to hide the latency.
template <class R>
HWY_INLINE R reduce_run(const float* x, Index size) {
  const Positions none = splat_position(0);
  R chains[4] = {R::empty(none), R::empty(none), R::empty(none), R::empty(none)};
  Index i = 0;
  for (; i + 4 * kLanes <= size; i += 4 * kLanes) {
    unrolled<4>([&](int v) MINICNN_INLINE { chains[v].add(hn::LoadU(kFloats, x + i + v * kLanes), none); });
  }
  for (; i + kLanes <= size; i += kLanes) chains[0].add(hn::LoadU(kFloats, x + i), none);
  if (i < size && size >= kLanes) {  // the last whole vector, less what has been seen
    const auto seen = hn::FirstN(kFloats, kLanes - (size - i));
    chains[1].add(hn::IfThenElse(seen, splat(R::kNeutral), hn::LoadU(kFloats, x + size - kLanes)), none);
  } else if (i < size) {
    chains[1].add(hn::IfThenElse(hn::FirstN(kFloats, size), load_first(kFloats, x, size), splat(R::kNeutral)), none);
  }
  unrolled<4, 1>([&](int v) MINICNN_INLINE {
    chains[0].add(chains[v].value, none);
    chains[0].probe = hn::Add(chains[0].probe, chains[v].probe);
  });
  return chains[0];
}

// The position of a plane's last NaN, or else of the first cell that equals its maximum.
Index locate(const float* x, Index size, float maximum, bool maybe_nan) {
  for (Index i = size - 1; maybe_nan && i >= 0; --i) {
    if (std::isnan(x[i])) return i;
  }
  Index i = 0;
  while (i + kLanes < size && hn::AllFalse(kFloats, hn::Eq(hn::LoadU(kFloats, x + i), splat(maximum)))) i += kLanes;
  return std::find(x + i, x + size, maximum) - x;
}

HWY_NOINLINE void average_planes(const float* x, Index planes, Index size, float* y) {
  const Index whole = size / kLanes * kLanes;
  for (Index first = 0; first < planes; first += kLanes) {
    Vector totals[kLanes];
    const Index count = std::min(kLanes, planes - first);
    std::fill(totals + count, totals + kLanes, hn::Zero(kFloats));
    for (Index plane = 0; plane < count; ++plane, x += size) {
      Vector total = Partial{size % kLanes}.load(x + whole);
      for (Index begin = 0; begin < whole; begin += kPart * kLanes) {
        Vector part = hn::LoadU(kFloats, x + begin);
        for (Index i = begin + kLanes; i < std::min(begin + kPart * kLanes, whole); i += kLanes) {
          part = hn::Add(part, hn::LoadU(kFloats, x + i));
        }
        total = hn::Add(total, part);
      }
      totals[plane] = total;
    }
    // Adding neighbouring lanes of two vectors at once, until each plane is down to one lane.
    for (Index vectors = kLanes / 2; vectors > 0; vectors /= 2) {
      for (Index i = 0; i < vectors; ++i) {
        totals[i] = hn::Add(alternate_lanes<float, false>(totals[2 * i], totals[2 * i + 1]),
                            alternate_lanes<float, true>(totals[2 * i], totals[2 * i + 1]));
      }
    }
    for_each_vector(first, first + count, [&](Index at, auto lanes) MINICNN_INLINE {
      lanes.store(hn::Div(totals[0], splat(static_cast<float>(size))), y + at);
    });
  }
}

HWY_NOINLINE void max_planes(const float* x, Index planes, Index size, float* y, Argmax* argmax) {
  for (Index plane = 0; plane < planes; ++plane, x += size) {
    const auto reducer = reduce_run<Reducer<float, Reduction::quick_max>>(x, size);
    const bool maybe_nan = !hn::AllFalse(kFloats, hn::IsNaN(reducer.probe));
    Vector top = reducer.value;  // not MaxOfLanes, whose fallback never gives minus infinity
    for (Index lanes = kLanes; lanes > 1; lanes /= 2) {
      top = hn::Max(alternate_lanes<float, false>(top, top), alternate_lanes<float, true>(top, top));
    }
    y[plane] = hn::GetLane(top);
    if (argmax == nullptr && !maybe_nan) continue;
    const Index position = locate(x, size, y[plane], maybe_nan);
    y[plane] = x[position];
    if (argmax != nullptr) argmax[plane] = static_cast<Argmax>(position);
  }
}

// Reduces the pixels [begin, end) of a channels-last image into `y` and `argmax`, which hold the state so far.
template <class R>
HWY_NOINLINE bool reduce_pixels(const float* x, Index begin, Index end, Index channels, float* y, Argmax* argmax) {
  auto watch = NanWatch<R>::start();
  for_each_column_block(begin, end, channels, [&](Index c, auto lanes, const auto& each_row) MINICNN_INLINE {
    R reducer = R::empty(splat_position(0));
    reducer.value = lanes.load(y + c);
    if (R::kLocates && argmax != nullptr) reducer.position = lanes.load(argmax + c);
    each_row([&](Index pixel, Index at) MINICNN_INLINE { reducer.add(lanes.load(x + at), splat_position(pixel)); });
    lanes.store(reducer.value, y + c);
    if (R::kLocates && argmax != nullptr) lanes.store(reducer.position, argmax + c);
    watch.see(reducer);
  });
  return watch.clear();
}

template <class R>
bool pool_image(const float* x, Index pixels, Index channels, float* y, Argmax* argmax) {
  std::fill_n(y, channels, R::kNeutral);
  if (argmax != nullptr) std::fill_n(argmax, channels, 0);
  if (!R::kAverages) return reduce_pixels<R>(x, 0, pixels, channels, y, argmax);
  Scratch scratch;
  float* const part = scratch.reserve(channels);
  for (Index begin = 0; begin < pixels; begin += kPart) {
    std::fill_n(part, channels, 0.0F);
    const Index end = std::min(begin + kPart, pixels);
    reduce_pixels<R>(x, begin, end, channels, part, nullptr);
    const Vector divisor = splat(end == pixels ? static_cast<float>(pixels) : 1.0F);
    for_each_vector(0, channels, [&](Index c, auto lanes) MINICNN_INLINE {
      lanes.store(hn::Div(hn::Add(lanes.load(y + c), lanes.load(part + c)), divisor), y + c);
    });
  }
  return true;
}

bool pool_globally(const PoolingPass& pass) {
  const auto operands = std::get<Operands<float>>(pass.operands);
  const Index pixels = pass.pooling.sweep.inputs();
  const Index depth = pass.pooling.depth();
  std::atomic<bool> clear = true;
  parallel_for(pass.pooling.planes(), pixels * depth, [&](Index begin, Index end) {
    const auto x = [&](Index plane) { return operands.x + plane * pixels * depth; };
    const auto argmax = [&](Index plane) { return pass.argmax != nullptr ? pass.argmax + plane * depth : nullptr; };
    if (depth == 1 && pass.reduction == Reduction::average) {
      return average_planes(x(begin), end - begin, pixels, operands.y + begin);
    }
    if (depth == 1) return max_planes(x(begin), end - begin, pixels, operands.y + begin, argmax(begin));
    for (Index image = begin; image < end; ++image) {
      const bool image_clear = with_reducer<float>(pass.reduction, [&]<class R>(std::type_identity<R>) {
        return pool_image<R>(x(image), pixels, depth, operands.y + image * depth, argmax(image));
      });
      if (!image_clear) clear = false;
    }
  });
  return clear;
}

void spread_globally(const float* dy, Index planes, Index size, float* dx) {
  parallel_for(planes, size, [=](Index begin, Index end) {
    for (Index plane = begin; plane < end; ++plane) {
      const Vector share = splat(dy[plane] / static_cast<float>(size));
      for_each_vector(plane * size, (plane + 1) * size,
                      [=](Index i, auto lanes) MINICNN_INLINE { lanes.store(share, dx + i); });
    }
  });
}

}  // namespace
}  // namespace minicnn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace minicnn::kernels {

HWY_EXPORT(pool_globally);
HWY_EXPORT(spread_globally);

void spread_globally(const float* dy, Index planes, Index size, float* dx) {
  HWY_DYNAMIC_DISPATCH(spread_globally)(dy, planes, size, dx);
}

bool pool_globally(const PoolingPass& pass) { return HWY_DYNAMIC_DISPATCH(pool_globally)(pass); }

}  // namespace minicnn::kernels
#endif
