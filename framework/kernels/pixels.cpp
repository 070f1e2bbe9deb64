#include <minicnn/framework/kernels/pixels.hpp>

#include <minicnn/framework/kernels/targets.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "minicnn/framework/kernels/pixels.cpp"
#include <hwy/foreach_target.h>

#include <minicnn/framework/kernels/simd.hpp>

HWY_BEFORE_NAMESPACE();
namespace minicnn::kernels::HWY_NAMESPACE {
namespace {

void widen_bytes_pass(const std::uint8_t* bytes, float* y, Index count, float scale, bool accumulate) {
  const hn::Rebind<std::uint8_t, Floats> narrow;
  const hn::Rebind<std::int32_t, Floats> wide;
  for_each_vector(0, count, [&](Index i, auto lanes) MINICNN_INLINE {
    const auto loaded = i + kLanes <= count ? hn::LoadU(narrow, bytes + i) : load_first(narrow, bytes + i, count - i);
    const Vector value = hn::ConvertTo(kFloats, hn::PromoteTo(wide, loaded));
    lanes.store(hn::MulAdd(value, splat(scale), accumulate ? lanes.load(y + i) : hn::Zero(kFloats)), y + i);
  });
}

}  // namespace
}  // namespace minicnn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace minicnn::kernels {

HWY_EXPORT(widen_bytes_pass);

void widen_bytes(const std::uint8_t* bytes, float* y, Index count, float scale, bool accumulate) {
  HWY_DYNAMIC_DISPATCH(widen_bytes_pass)(bytes, y, count, scale, accumulate);
}

}  // namespace minicnn::kernels
#endif
