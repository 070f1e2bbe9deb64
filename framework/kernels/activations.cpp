#include <minicnn/framework/kernels/activations.hpp>

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/targets.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "minicnn/framework/kernels/activations.cpp"
#include <hwy/foreach_target.h>

#include <minicnn/framework/kernels/simd.hpp>

#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace minicnn::kernels::HWY_NAMESPACE {
namespace curves {

constexpr hn::RebindToUnsigned<Floats> kBits;

// A NaN stays one.
HWY_INLINE Vector at_least(Vector x, float low) { return hn::IfThenElse(hn::Lt(x, splat(low)), splat(low), x); }

// first + second * x + ..., two terms at a time: these loops wait on their longest chain of operations.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float first, float second, Rest... rest) {
  const Vector pair = hn::MulAdd(splat(second), x, splat(first));
  if constexpr (sizeof...(rest) == 0) {
    return pair;
  } else {
    return hn::MulAdd(polynomial(x, rest...), hn::Mul(x, x), pair);
  }
}

// e^x + offset for x <= 0. With an offset of -1 it stays accurate near 0. Unlike Highway's Exp, it keeps a NaN
// and takes any x, down to -inf.
HWY_INLINE Vector decay(Vector x, float offset = 0) {
  x = at_least(x, -88);  // 2^-127, which has the exponent bits of zero
  const Vector rounder = splat(0x1.8p23F + 127);
  const Vector biased = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder);
  const Vector n = hn::Sub(biased, rounder);
  const Vector power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kBits, biased)));
  // NOLINTNEXTLINE(modernize-use-std-numbers): ln 2 in two parts, the first short enough for an exact product
  const Vector r = hn::NegMulAdd(n, splat(1.42860677e-6F), hn::NegMulAdd(n, splat(0x1.62e4p-1F), x));  // x - n ln 2
  const Vector series =
      hn::MulAdd(polynomial(r, 0.5F, 1.F / 6, 1.F / 24, 1.F / 120, 1.F / 720, 1.F / 5040), hn::Mul(r, r), r);
  return hn::MulAdd(power, series, offset == 0 ? power : hn::Add(power, splat(offset)));
}

// A curve at a point. The compiler drops whichever half is not used.
struct Point {
  Vector value;
  Vector slope;
};

HWY_INLINE Point sigmoid(Vector x) {
  const Vector e = decay(hn::Neg(hn::Abs(x)));
  const Vector upper = hn::Div(splat(1), hn::Add(splat(1), e));
  const Vector lower = hn::Mul(e, upper);
  return {hn::IfThenElse(hn::Lt(x, splat(0)), lower, upper), hn::Mul(lower, upper)};
}

HWY_INLINE Point tanh(Vector x) {
  const Vector m = decay(hn::Mul(splat(-2), hn::Abs(x)), -1);
  return {hn::CopySign(hn::Div(m, hn::Add(m, splat(2))), x), hn::Mul(splat(4), sigmoid(hn::Add(x, x)).slope)};
}

// The normal distribution function. Its tail is e^(-x^2 / 2) times a polynomial in 1 / (1 + 0.3 |x|),
// fitted for the least greatest relative error on [0, 13.5].
HWY_INLINE Point normal(Vector x) {
  const Vector bell = decay(hn::Mul(hn::Mul(x, splat(-0.5F)), x));
  const Vector t = hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0.3F), splat(1)));
  const Vector tail = hn::Mul(hn::Mul(bell, t), polynomial(t, 0.119626373F, 0.120798565F, 0.0996361896F, 0.129473552F,
                                                           -0.0554021671F, 0.208215788F, -0.158281431F, 0.0359330662F));
  return {hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail)),
          hn::Mul(bell, splat(std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>))};
}

// (1 + tanh(u)) / 2 is sigmoid(2u). The limit on the square keeps a slope of 0 from meeting infinity.
HWY_INLINE Point normal_by_tanh(Vector x) {
  constexpr float kLinear = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  constexpr float kCubic = 0.044715F * kLinear;
  const Vector square = hn::Mul(x, x);
  const Point gate = sigmoid(hn::Mul(x, polynomial(square, kLinear, kCubic)));
  return {gate.value, hn::Mul(gate.slope, polynomial(hn::Min(square, splat(1e4F)), kLinear, 3 * kCubic))};
}

HWY_INLINE Point ramp(Vector x, float slope, float offset, float low, float high) {
  const Vector line = hn::MulAdd(x, splat(slope), splat(offset));
  return {clamp(line, splat(low), splat(high)), clamp_gradient(line, splat(slope), splat(low), splat(high))};
}

// x * gate(x), for a gate that rises from 0 to 1. It is flat beyond kFar, so stopping x there avoids inf * 0.
template <class Gate>
HWY_INLINE Point gated(Vector x, const Gate& gate) {
  constexpr float kFar = 128;
  const Vector floored = at_least(x, -kFar);
  const Vector near = clamp(x, splat(-kFar), splat(kFar));
  const Point open = gate(x);
  return {hn::Mul(floored, open.value), hn::MulAdd(near, open.slope, open.value)};
}

template <class F>
void apply(const float* x, const float* dy, float* out, Index count, Index cost, const F& f) {
  parallel_for(count, cost, [&](Index begin, Index end) {
    if (dy == nullptr) {
      for_each_vector(begin, end,
                      [=](Index i, auto lanes) MINICNN_INLINE { lanes.store(f(lanes.load(x + i)).value, out + i); });
    } else {
      for_each_vector(begin, end, [=](Index i, auto lanes) MINICNN_INLINE {
        const Vector slope = f(lanes.load(x + i)).slope;  // where the curve is flat, not even a NaN comes back
        lanes.store(hn::IfThenZeroElse(hn::Eq(slope, splat(0)), hn::Mul(slope, lanes.load(dy + i))), out + i);
      });
    }
  });
}

// Sums in blocks, so that a long line loses no accuracy.
struct Total {
  Vector blocks;
  Vector block;
  int terms;

  HWY_INLINE void add(Vector term) {
    block = hn::Add(block, term);
    if (++terms % 128 != 0) return;
    blocks = hn::Add(blocks, block);
    block = splat(0);
  }
};

// One line that lies contiguously: lanes are combined at the end, and those past it must not count.
struct Row {
  Index start;
  Index length;

  template <class Body>
  HWY_INLINE void each(const Body& body) const {
    for_each_vector(start, start + length, body);
  }
  static HWY_INLINE Vector or_else(Vector value, Whole /*lanes*/, float /*other*/) { return value; }
  static HWY_INLINE Vector or_else(Vector value, Partial lanes, float other) {
    return hn::IfThenElse(hn::FirstN(kFloats, lanes.count), value, splat(other));
  }
  static HWY_INLINE Vector maximum(Vector value) { return hn::MaxOfLanes(kFloats, value); }
  static HWY_INLINE Vector sum(const Total& total) {
    return hn::SumOfLanes(kFloats, hn::Add(total.blocks, total.block));
  }
};

// Lines side by side, one in each lane.
template <class Lanes>
struct Columns {
  Index start;
  Index length;
  Index stride;
  Lanes lanes;

  template <class Body>
  HWY_INLINE void each(const Body& body) const {
    for (Index i = 0; i < length; ++i) body(start + i * stride, lanes);
  }
  static HWY_INLINE Vector or_else(Vector value, Lanes /*lanes*/, float /*other*/) { return value; }
  static HWY_INLINE Vector maximum(Vector value) { return value; }
  static HWY_INLINE Vector sum(const Total& total) { return hn::Add(total.blocks, total.block); }
};

template <class Body>
void for_each_line(const Softmax& shape, const Body& body) {
  const Index groups = divide_up(shape.inner, kLanes);
  parallel_for(shape.outer * groups, 4 * round_up(shape.length * std::min(shape.inner, kLanes), kLanes),
               [&](Index begin, Index end) {
                 if (shape.inner == 1) {
                   for (Index row = begin; row < end; ++row) body(Row{row * shape.length, shape.length});
                   return;
                 }
                 for (Index item = begin; item < end; ++item) {
                   const Index first = item % groups * kLanes;
                   const Index start = item / groups * shape.length * shape.inner + first;
                   if (first + kLanes <= shape.inner) {
                     body(Columns<Whole>{start, shape.length, shape.inner, {}});
                   } else {
                     body(Columns<Partial>{start, shape.length, shape.inner, {shape.inner - first}});
                   }
                 }
               });
}

}  // namespace curves

namespace {

void activate_all(Activation f, const float* x, const float* dy, float* out, Index count) {
  using namespace curves;
  const auto with = [&](Index cost, const auto& curve) { apply(x, dy, out, count, cost, curve); };
  const auto with_gate = [&](Index cost, const auto& gate) {
    with(cost, [=](Vector v) MINICNN_INLINE { return gated(v, gate); });
  };
  switch (f.curve) {
    case Curve::leaky_relu:
      return with(1, [=](Vector v) MINICNN_INLINE {
        const Vector slope = hn::IfThenElse(hn::Gt(v, splat(0)), splat(1), splat(f.a));
        return Point{hn::Mul(f.a == 0 ? at_least(v, 0) : v, slope), slope};  // not -inf * 0
      });
    case Curve::sigmoid:
      return with(3, [](Vector v) MINICNN_INLINE { return sigmoid(v); });
    case Curve::tanh:
      return with(3, [](Vector v) MINICNN_INLINE { return curves::tanh(v); });
    case Curve::silu:
      return with_gate(3, [](Vector v) MINICNN_INLINE { return sigmoid(v); });
    case Curve::gelu:
      return with_gate(4, [](Vector v) MINICNN_INLINE { return normal(v); });
    case Curve::gelu_tanh:
      return with_gate(4, [](Vector v) MINICNN_INLINE { return normal_by_tanh(v); });
    case Curve::hardsigmoid:
      return with(1, [=](Vector v) MINICNN_INLINE { return ramp(v, f.a, f.b, 0, 1); });
    case Curve::hardswish:
      return with_gate(1, [](Vector v) MINICNN_INLINE {  // adding 3 first is exact near -3, where the gate closes
        return ramp(hn::Add(v, splat(3)), 1.F / 6, 0, 0, 1);
      });
    case Curve::clamp:
      return with(1, [=](Vector v) MINICNN_INLINE { return ramp(v, 1, -0.F, f.a, f.b); });
  }
}

void softmax_all(const Softmax& shape, const float* x, float* y) {
  curves::for_each_line(shape, [=, logarithm = shape.logarithm](const auto& line) MINICNN_INLINE {
    constexpr float kLeast = -std::numeric_limits<float>::infinity();
    Vector top = splat(kLeast);
    line.each([&](Index i, auto lanes)
                  MINICNN_INLINE { top = hn::Max(top, line.or_else(lanes.load(x + i), lanes, kLeast)); });
    top = line.maximum(top);
    curves::Total total{splat(0), splat(0), 0};
    line.each([&](Index i, auto lanes) MINICNN_INLINE {
      const Vector e = curves::decay(hn::Sub(lanes.load(x + i), top));
      total.add(line.or_else(e, lanes, 0));
      if (!logarithm) lanes.store(e, y + i);
    });
    const Vector sum = line.sum(total);
    if (logarithm) {
      const Vector log = hn::MulAdd(sum, splat(0), hn::Log(kFloats, sum));  // Log alone would lose a NaN
      line.each([&](Index i, auto lanes)
                    MINICNN_INLINE { lanes.store(hn::Sub(hn::Sub(lanes.load(x + i), top), log), y + i); });
    } else {
      const Vector scale = hn::Div(splat(1), sum);
      line.each([&](Index i, auto lanes) MINICNN_INLINE { lanes.store(hn::Mul(lanes.load(y + i), scale), y + i); });
    }
  });
}

// dx = y (dy - sum(y dy)), or for the logarithm, dy - e^y sum(dy).
void softmax_gradient_all(const Softmax& shape, const float* y, const float* dy, float* dx) {
  curves::for_each_line(shape, [=, logarithm = shape.logarithm](const auto& line) MINICNN_INLINE {
    curves::Total total{splat(0), splat(0), 0};
    line.each([&](Index i, auto lanes) MINICNN_INLINE {
      total.add(logarithm ? lanes.load(dy + i) : hn::Mul(lanes.load(dy + i), lanes.load(y + i)));
    });
    const Vector sum = line.sum(total);
    line.each([&](Index i, auto lanes) MINICNN_INLINE {
      const Vector value = lanes.load(y + i);
      const Vector gradient = lanes.load(dy + i);
      lanes.store(
          logarithm ? hn::NegMulAdd(curves::decay(value), sum, gradient) : hn::Mul(value, hn::Sub(gradient, sum)),
          dx + i);
    });
  });
}

void drop_all(const Dropout& dropout, const float* x, float* y) {
  using curves::kBits;
  const Index channels = dropout.channels;
  const Index pixels = dropout.pixels;
  const float scale = dropout.probability < 1 ? 1 / (1 - dropout.probability) : 0;
  const auto threshold = static_cast<std::uint32_t>(std::lround(dropout.probability * 0x1p24F));
  parallel_for(dropout.images * pixels * channels, 2, [=, key = dropout.key](Index begin, Index end) {
    const auto bits = [](auto value) MINICNN_INLINE { return hn::Set(kBits, static_cast<std::uint32_t>(value)); };
    const auto steps = hn::Mul(hn::Iota(kBits, 0), bits(pixels));
    for (Index row = begin / channels; row * channels < end; ++row) {
      const Index start = row * channels;
      const Index first = row / pixels * pixels * channels + row % pixels;
      for_each_vector(std::max(start, begin), std::min(start + channels, end), [&](Index i, auto lanes) MINICNN_INLINE {
        // Three rounds of multiply and fold, with half of the key before each of the first two.
        auto hash = hn::Xor(hn::Add(steps, bits(first + (i - start) * pixels)), bits(key));
        hash = hn::Mul(hash, bits(0x9E3779B1U));
        hash = hn::Mul(hn::Add(hn::Xor(hash, hn::ShiftRight<16>(hash)), bits(key >> 32U)), bits(0x85EBCA6BU));
        hash = hn::Mul(hn::Xor(hash, hn::ShiftRight<13>(hash)), bits(0xC2B2AE35U));
        const auto dropped = hn::RebindMask(kFloats, hn::Lt(hn::ShiftRight<8>(hash), bits(threshold)));
        lanes.store(hn::Mul(lanes.load(x + i), hn::IfThenZeroElse(dropped, splat(scale))), y + i);
      });
    }
  });
}

}  // namespace
}  // namespace minicnn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace minicnn::kernels {

HWY_EXPORT(activate_all);
HWY_EXPORT(softmax_all);
HWY_EXPORT(softmax_gradient_all);
HWY_EXPORT(drop_all);

void activate(Activation f, const float* x, const float* dy, float* out, Index count) {
  HWY_DYNAMIC_DISPATCH(activate_all)(f, x, dy, out, count);
}

void softmax(const Softmax& shape, const float* x, float* y) { HWY_DYNAMIC_DISPATCH(softmax_all)(shape, x, y); }

void softmax_gradient(const Softmax& shape, const float* y, const float* dy, float* dx) {
  HWY_DYNAMIC_DISPATCH(softmax_gradient_all)(shape, y, dy, dx);
}

void drop(const Dropout& dropout, const float* x, float* y) { HWY_DYNAMIC_DISPATCH(drop_all)(dropout, x, y); }

}  // namespace minicnn::kernels
#endif
