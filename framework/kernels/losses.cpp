#include <minicnn/framework/kernels/losses.hpp>

#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/targets.hpp>

#include <algorithm>
#include <limits>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "minicnn/framework/kernels/losses.cpp"
#include <hwy/foreach_target.h>

#include <minicnn/framework/kernels/simd.hpp>

#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace minicnn::kernels::HWY_NAMESPACE {
namespace {

// Sums `terms(row, i, lanes)` over a (rows, columns) matrix, in runs that depend on its size alone.
template <class Terms>
double sum_loss_terms(Index rows, Index columns, Index cost, const Terms& terms) {
  constexpr Index kRun = 256;
  const Index runs = divide_up(columns, kRun);
  Scratch scratch;
  auto* const sums = scratch.reserve<double>(rows * runs);
  parallel_for(rows * runs, cost * std::min(columns, kRun), [&](Index begin, Index end) {
    for (Index run = begin; run < end; ++run) {
      const Index first = run % runs * kRun;
      const Index last = std::min(first + kRun, columns);
      Vector sum = hn::Zero(kFloats);
      for_each_vector(first, last, [&](Index i, auto lanes) MINICNN_INLINE {
        sum = hn::Add(sum, hn::IfThenElseZero(hn::FirstN(kFloats, last - i), terms(run / runs, i, lanes)));
      });
      sums[run] = sum_of_lanes(sum);
    }
  });
  return std::accumulate(sums, sums + rows * runs, 0.0);
}

// Highway's Exp and Log turn a NaN into a number, and a loss must not hide one.
HWY_INLINE Vector unless_nan(Vector argument, Vector result) {
  return hn::IfThenElse(hn::Eq(argument, argument), result, argument);
}

// One lane per position.
double cross_entropy_sum(const CrossEntropyJob& job) {
  const float spread = job.smoothing / static_cast<float>(job.classes);
  const auto terms = [&](Index sample, Index i, auto lanes) MINICNN_INLINE {
    const float* const x = job.logits + sample * job.classes * job.positions + i;
    float* const dx = job.gradient + sample * job.classes * job.positions + i;
    const Vector zero = hn::Zero(kFloats);
    const Vector label = lanes.load(job.labels + sample * job.positions + i);
    const Vector others = hn::IfThenElseZero(hn::Ge(label, zero), splat(spread));
    const auto target = [&](Index c) MINICNN_INLINE {
      const auto is_label = hn::Eq(label, splat(static_cast<float>(c)));
      const Vector share = hn::IfThenElse(is_label, splat(1 - job.smoothing + spread), others);
      return job.weights != nullptr ? hn::Mul(share, splat(job.weights[c])) : share;
    };

    Vector largest = lanes.load(x);
    for (Index c = 1; c < job.classes; ++c) largest = hn::Max(largest, lanes.load(x + c * job.positions));
    Vector sum = zero, mass = zero, picked = zero;
    for (Index c = 0; c < job.classes; ++c) {
      const Vector shifted = hn::Sub(lanes.load(x + c * job.positions), largest);
      const Vector power = unless_nan(shifted, hn::Exp(kFloats, hn::Max(shifted, splat(-200))));
      const Vector share = target(c);
      lanes.store(power, dx + c * job.positions);
      sum = hn::Add(sum, power);
      mass = hn::Add(mass, share);
      picked = hn::MulAdd(share, hn::IfThenZeroElse(hn::Eq(share, zero), shifted), picked);  // a logit may be -inf
    }
    const Vector factor = hn::Div(mass, sum);
    for (Index c = 0; c < job.classes; ++c) {
      const Vector slope = hn::MulSub(lanes.load(dx + c * job.positions), factor, target(c));
      lanes.store(hn::Mul(slope, splat(job.scale)), dx + c * job.positions);
    }
    return hn::MulSub(mass, unless_nan(sum, hn::Log(kFloats, sum)), picked);
  };
  return sum_loss_terms(job.samples, job.positions, 8 * job.classes, terms);
}

// Each of these gives an element's loss, and its derivative in `slope`.

HWY_INLINE Vector squared_error_term(Vector x, Vector target, Vector& slope) {
  const Vector error = hn::Sub(x, target);
  slope = hn::Add(error, error);
  return hn::Mul(error, error);
}

HWY_INLINE Vector probability_term(Vector p, Vector target, Vector& slope) {
  const Vector zero = hn::Zero(kFloats), one = splat(1), lowest = splat(-100);  // PyTorch's floor on the logarithms
  const Vector q = hn::Sub(one, p);
  const Vector log_p = hn::IfThenElse(hn::Gt(p, zero), hn::Log(kFloats, p), lowest);
  const Vector log_q = hn::IfThenElse(hn::Gt(q, zero), hn::Log1p(kFloats, hn::Neg(p)), lowest);
  slope = hn::Div(hn::Sub(p, target), hn::Max(hn::Mul(p, q), splat(1e-12F)));
  const Vector loss = hn::MulSub(hn::Sub(target, one), log_q, hn::Mul(target, hn::Max(log_p, lowest)));
  return hn::IfThenElse(hn::And(hn::Ge(p, zero), hn::Ge(q, zero)), loss,
                        splat(std::numeric_limits<float>::quiet_NaN()));
}

HWY_INLINE Vector logit_term(Vector x, Vector target, Vector& slope) {
  const Vector one = splat(1);
  const auto positive = hn::Gt(x, hn::Zero(kFloats));
  const Vector small = unless_nan(x, hn::Exp(kFloats, hn::Max(hn::Neg(hn::Abs(x)), splat(-200))));
  slope = hn::Sub(hn::Div(hn::IfThenElse(positive, one, small), hn::Add(one, small)), target);
  return hn::MulAdd(hn::Sub(hn::IfThenElseZero(positive, one), target), x, hn::Log1p(kFloats, small));
}

double pair_loss_sum(PairLoss kind, const float* x, const float* targets, float* gradient, Index count, float scale) {
  return sum_loss_terms(1, count, 2, [=](Index /*row*/, Index i, auto lanes) MINICNN_INLINE {
    const Vector value = lanes.load(x + i), target = lanes.load(targets + i);
    Vector slope;
    const Vector loss = kind == PairLoss::squared_error     ? squared_error_term(value, target, slope)
                        : kind == PairLoss::binary_of_logit ? logit_term(value, target, slope)
                                                            : probability_term(value, target, slope);
    lanes.store(hn::Mul(slope, splat(scale)), gradient + i);
    return loss;
  });
}

}  // namespace
}  // namespace minicnn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace minicnn::kernels {

HWY_EXPORT(cross_entropy_sum);
HWY_EXPORT(pair_loss_sum);

double cross_entropy(const CrossEntropyJob& job) { return HWY_DYNAMIC_DISPATCH(cross_entropy_sum)(job); }

double pair_loss(PairLoss kind, const float* x, const float* targets, float* gradient, Index count, float scale) {
  return HWY_DYNAMIC_DISPATCH(pair_loss_sum)(kind, x, targets, gradient, count, scale);
}

}  // namespace minicnn::kernels
#endif
