#include <minicnn/framework/kernels/scaling.hpp>

#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/targets.hpp>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "minicnn/framework/kernels/scaling.cpp"
#include <hwy/foreach_target.h>

#include <minicnn/framework/kernels/simd.hpp>

HWY_BEFORE_NAMESPACE();
namespace minicnn::kernels::HWY_NAMESPACE {
namespace {

void scale_channels(const float* x, Blocks size, const float* mean, const float* scale, const float* shift, float* y) {
  const auto entry = [](const float* values, Index c) { return values != nullptr ? values[c] : 0.0F; };
  if (size.inner >= kLanes) {
    parallel_for(size.outer * size.channels, size.inner, [&](Index begin, Index end) {
      for (Index plane = begin; plane < end; ++plane) {
        const Index c = plane % size.channels;
        const Vector means = splat(entry(mean, c)), scales = splat(scale[c]), shifts = splat(entry(shift, c));
        for_each_vector(plane * size.inner, (plane + 1) * size.inner, [=](Index i, auto lanes) MINICNN_INLINE {
          lanes.store(hn::MulAdd(hn::Sub(lanes.load(x + i), means), scales, shifts), y + i);
        });
      }
    });
    return;
  }
  // The numbers are spelt out per element, and repeated so that even three channels fill whole vectors.
  const Index block = size.channels * size.inner;
  const Index period = block * (block < 64 ? round_up(divide_up(128, block), kLanes) : 1);
  Scratch scratch;
  float* const table = scratch.reserve(3 * period);
  for (Index i = 0; i < period;) {
    for (Index c = 0; c < size.channels; ++c) {
      for (const Index end = i + size.inner; i < end; ++i) {
        table[i] = entry(mean, c);
        table[period + i] = scale[c];
        table[2 * period + i] = entry(shift, c);
      }
    }
  }
  const Index count = size.outer * block;
  parallel_for(divide_up(count, period), period, [&](Index begin, Index end) {
    for (Index at = begin * period; at < end * period; at += period) {
      for_each_vector(0, std::min(period, count - at), [=](Index i, auto lanes) MINICNN_INLINE {
        const Vector centred = hn::Sub(lanes.load(x + at + i), lanes.load(table + i));
        lanes.store(hn::MulAdd(centred, lanes.load(table + period + i), lanes.load(table + 2 * period + i)),
                    y + at + i);
      });
    }
  });
}

}  // namespace
}  // namespace minicnn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace minicnn::kernels {

HWY_EXPORT(scale_channels);

void scale_channels(const float* x, Blocks size, const float* mean, const float* scale, const float* shift, float* y) {
  HWY_DYNAMIC_DISPATCH(scale_channels)(x, size, mean, scale, shift, y);
}

}  // namespace minicnn::kernels
#endif
