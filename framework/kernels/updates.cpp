#include <minicnn/framework/kernels/updates.hpp>

#include <minicnn/framework/kernels/targets.hpp>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "minicnn/framework/kernels/updates.cpp"
#include <hwy/foreach_target.h>

#include <minicnn/framework/kernels/simd.hpp>

HWY_BEFORE_NAMESPACE();
namespace minicnn::kernels::HWY_NAMESPACE {
namespace {

void sgd_pass(float* weights, const float* gradient, float* velocity, Index count, SgdRule rule) {
  for_each_vector(0, count, [=](Index i, auto lanes) MINICNN_INLINE {
    const Vector weight = lanes.load(weights + i);
    Vector direction = hn::MulAdd(splat(rule.decay), weight, lanes.load(gradient + i));
    if (velocity != nullptr) {
      const Vector moving = hn::MulAdd(splat(rule.momentum), lanes.load(velocity + i), direction);
      lanes.store(moving, velocity + i);
      direction = rule.nesterov ? hn::MulAdd(splat(rule.momentum), moving, direction) : moving;
    }
    lanes.store(hn::NegMulAdd(splat(rule.rate), direction, weight), weights + i);
  });
}

void adam_pass(float* weights, const float* gradient, float* means, float* squares, Index count, AdamRule rule) {
  for_each_vector(0, count, [=](Index i, auto lanes) MINICNN_INLINE {
    const auto average = [&](float* running, Vector value, float share) MINICNN_INLINE {
      const Vector before = lanes.load(running + i);
      const Vector after = hn::MulAdd(splat(share), value, hn::NegMulAdd(splat(share), before, before));
      lanes.store(after, running + i);
      return after;
    };
    const Vector weight = lanes.load(weights + i);
    const Vector slope = hn::MulAdd(splat(rule.decay), weight, lanes.load(gradient + i));
    const Vector mean = average(means, slope, rule.mean_share);
    const Vector square = average(squares, hn::Mul(slope, slope), rule.square_share);
    const Vector size = hn::MulAdd(hn::Sqrt(square), splat(rule.root_scale), splat(rule.epsilon));
    lanes.store(hn::NegMulAdd(splat(rule.rate), hn::Div(mean, size), hn::Mul(weight, splat(rule.shrink))), weights + i);
  });
}

double squares_pass(const float* x, Index count) {
  constexpr Index kRun = 32 * kLanes;  // short runs keep the rounding of the float sums small
  double total = 0;
  for (Index begin = 0; begin < count; begin += kRun) {
    Vector sum = hn::Zero(kFloats);
    for_each_vector(begin, std::min(begin + kRun, count), [&](Index i, auto lanes) MINICNN_INLINE {
      const Vector value = lanes.load(x + i);
      sum = hn::MulAdd(value, value, sum);
    });
    total += sum_of_lanes(sum);
  }
  return total;
}

void scale_pass(float* x, Index count, float factor) {
  for_each_vector(0, count, [=](Index i, auto lanes) MINICNN_INLINE {
    lanes.store(hn::Mul(lanes.load(x + i), splat(factor)), x + i);
  });
}

}  // namespace
}  // namespace minicnn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace minicnn::kernels {

HWY_EXPORT(sgd_pass);
HWY_EXPORT(adam_pass);
HWY_EXPORT(squares_pass);
HWY_EXPORT(scale_pass);

void sgd_update(float* weights, const float* gradient, float* velocity, Index count, const SgdRule& rule) {
  HWY_DYNAMIC_DISPATCH(sgd_pass)(weights, gradient, velocity, count, rule);
}

void adam_update(float* weights, const float* gradient, float* mean, float* square, Index count, const AdamRule& rule) {
  HWY_DYNAMIC_DISPATCH(adam_pass)(weights, gradient, mean, square, count, rule);
}

double sum_of_squares(const float* x, Index count) { return HWY_DYNAMIC_DISPATCH(squares_pass)(x, count); }

void scale_in_place(float* x, Index count, float factor) { HWY_DYNAMIC_DISPATCH(scale_pass)(x, count, factor); }

}  // namespace minicnn::kernels
#endif
