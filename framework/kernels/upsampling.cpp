#include <minicnn/framework/kernels/upsampling.hpp>

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/targets.hpp>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "minicnn/framework/kernels/upsampling.cpp"
#include <hwy/foreach_target.h>

#include <minicnn/framework/kernels/simd.hpp>

HWY_BEFORE_NAMESPACE();
namespace minicnn::kernels::HWY_NAMESPACE {
namespace {

// Rows of planes are short, so doubling them goes by narrow vectors. The last one moves back to overlap.
constexpr hn::CappedTag<float, 4> kQuad;
constexpr Index kQuadLanes = std::min<Index>(kLanes, 4);

bool doubles_planes(const Upsampling& shape) {
  return shape.depth == 1 && shape.across == 2 && shape.columns >= kQuadLanes;
}

// Calls `copy(offset)` for each copy of a cell, from its first on.
template <class Copy>
HWY_INLINE void for_each_copy(const Upsampling& shape, Index across, const Copy& copy) {
  for (Index r = 0; r < shape.down; ++r) {
    for (Index c = 0; c < across; ++c) copy((r * shape.columns * shape.across + c) * shape.depth);
  }
}

// Calls `pairs(small, large)` or `cells(small, large, lanes)` with the offsets of each vector and its first copy.
template <class Pairs, class Cells>
void for_each_source(const Upsampling shape, const Pairs& pairs, const Cells& cells) {
  const Index width = shape.columns * shape.depth;
  parallel_for(shape.rows, width * shape.down * shape.across, [=](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      const Index small = row * width;
      const Index large = small * shape.down * shape.across;
      if (doubles_planes(shape)) {
        for (Index next = 0; next < width; next += kQuadLanes) {
          const Index column = std::min(next, width - kQuadLanes);
          pairs(small + column, large + 2 * column);
        }
        continue;
      }
      for (Index cell = 0; cell < width; cell += shape.depth) {
        for_each_vector(0, shape.depth, [&](Index i, auto lanes) MINICNN_INLINE {
          cells(small + cell + i, large + cell * shape.across + i, lanes);
        });
      }
    }
  });
}

void upsample_all(const Upsampling& shape, const float* x, float* y) {
  for_each_source(
      shape,
      [=](Index small, Index large) MINICNN_INLINE {
        const auto value = hn::LoadU(kQuad, x + small);
        for_each_copy(shape, 1,
                      [&](Index at) MINICNN_INLINE { hn::StoreInterleaved2(value, value, kQuad, y + large + at); });
      },
      [=](Index small, Index large, auto lanes) MINICNN_INLINE {
        const Vector value = lanes.load(x + small);
        for_each_copy(shape, shape.across, [&](Index at) MINICNN_INLINE { lanes.store(value, y + large + at); });
      });
}

void upsample_gradient_all(const Upsampling& shape, const float* dy, float* dx) {
  for_each_source(
      shape,
      [=](Index small, Index large) MINICNN_INLINE {
        auto sum = hn::Zero(kQuad), left = sum, right = sum;
        for_each_copy(shape, 1, [&](Index at) MINICNN_INLINE {
          hn::LoadInterleaved2(kQuad, dy + large + at, left, right);
          sum = hn::Add(hn::Add(sum, left), right);
        });
        hn::StoreU(sum, kQuad, dx + small);
      },
      [=](Index small, Index large, auto lanes) MINICNN_INLINE {
        Vector sum = splat(0);
        for_each_copy(shape, shape.across,
                      [&](Index at) MINICNN_INLINE { sum = hn::Add(sum, lanes.load(dy + large + at)); });
        lanes.store(sum, dx + small);
      });
}

}  // namespace
}  // namespace minicnn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace minicnn::kernels {

HWY_EXPORT(upsample_all);
HWY_EXPORT(upsample_gradient_all);

void upsample(const Upsampling& shape, const float* x, float* y) { HWY_DYNAMIC_DISPATCH(upsample_all)(shape, x, y); }

void upsample_gradient(const Upsampling& shape, const float* dy, float* dx) {
  HWY_DYNAMIC_DISPATCH(upsample_gradient_all)(shape, dy, dx);
}

}  // namespace minicnn::kernels
#endif
