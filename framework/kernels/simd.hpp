// Vector helpers for the kernels, and Highway itself. A kernel source compiles once per instruction set:
//
//   #include <minicnn/framework/kernels/targets.hpp>
//   #define HWY_TARGET_INCLUDE "minicnn/framework/kernels/this_file.cpp"
//   #include <hwy/foreach_target.h>
//   #include <minicnn/framework/kernels/simd.hpp>
//
// So this guard toggles with the target instead of blocking a second inclusion.
#if defined(MINICNN_KERNELS_SIMD_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef MINICNN_KERNELS_SIMD_HPP
#undef MINICNN_KERNELS_SIMD_HPP
#else
#define MINICNN_KERNELS_SIMD_HPP
#endif

#include <minicnn/framework/base/index.hpp>
#include <minicnn/framework/kernels/arrays.hpp>
#include <minicnn/framework/kernels/targets.hpp>

#include <hwy/highway.h>

#include <type_traits>
#include <utility>

HWY_BEFORE_NAMESPACE();
namespace minicnn::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr Floats kFloats;

template <class T>
constexpr Index kLanesOf = static_cast<Index>(hn::MaxLanes(hn::ScalableTag<T>()));
constexpr Index kLanes = kLanesOf<float>;

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }

/// Calls `body(i)` for i = 0 .. kCount - 1, each a compile-time constant, so that arrays stay in registers.
template <int kCount, int kFirst = 0, class Body>
HWY_INLINE void unrolled(const Body& body) {
  if constexpr (kFirst < kCount) {
    body(std::integral_constant<int, kFirst>());
    unrolled<kCount, kFirst + 1>(body);
  }
}

/// Calls `body` with `value`, from 1 to kMost, as a compile-time constant.
template <int kMost, class Body>
HWY_INLINE void with_constant(Index value, const Body& body) {
  if constexpr (kMost > 1) {
    if (value < kMost) return with_constant<kMost - 1>(value, body);
  }
  body(std::integral_constant<int, kMost>());
}

// Without AVX-512, partial vectors go by halves: AVX2's masked accesses are slow on AMD and may fault past the end.
constexpr bool kHasMasks = HWY_TARGET == HWY_AVX3;

/// The first `count` lanes (fewer than all) from memory, and zeros.
template <class D>
HWY_INLINE hn::Vec<D> load_first(D d, [[maybe_unused]] const hn::TFromD<D>* from, [[maybe_unused]] Index count) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr auto kHalf = static_cast<Index>(hn::MaxLanes(D()) / 2); kHalf > 0) {
    const hn::Half<D> half;
    if (count < kHalf) return hn::ZeroExtendVector(d, load_first(half, from, count));
    return hn::Combine(d, load_first(half, from + kHalf, count - kHalf), hn::LoadU(half, from));
  }
#endif
  return hn::Zero(d);
}

/// Stores the first `count` lanes (fewer than all).
template <class D>
HWY_INLINE void store_first([[maybe_unused]] hn::Vec<D> value, D /*d*/, [[maybe_unused]] hn::TFromD<D>* to,
                            [[maybe_unused]] Index count) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr auto kHalf = static_cast<Index>(hn::MaxLanes(D()) / 2); kHalf > 0) {
    const hn::Half<D> half;
    auto rest = hn::LowerHalf(half, value);
    if (count >= kHalf) {
      hn::StoreU(rest, half, to);
      rest = hn::UpperHalf(half, value);
      to += kHalf;
      count -= kHalf;
    }
    store_first(rest, half, to, count);
  }
#endif
}

/// Loads and stores whole vectors.
struct Whole {
  template <class T>
  HWY_INLINE auto load(const T* from) const {
    return hn::LoadU(hn::ScalableTag<T>(), from);
  }
  template <class V, class T>
  HWY_INLINE void store(V value, T* to) const {
    hn::StoreU(value, hn::ScalableTag<T>(), to);
  }
};

/// Loads and stores the start of a vector, and touches no memory past it.
struct Partial {
  Index count;

  template <class T>
  HWY_INLINE auto load(const T* from) const {
    const hn::ScalableTag<T> d;
    if constexpr (kHasMasks) return hn::MaskedLoad(hn::FirstN(d, count), d, from);
    return load_first(d, from, count);
  }
  template <class V, class T>
  HWY_INLINE void store(V value, T* to) const {
    const hn::ScalableTag<T> d;
    if constexpr (kHasMasks) return hn::BlendedStore(value, hn::FirstN(d, count), d, to);
    store_first(value, d, to, count);
  }
};

/// Covers [begin, end) with calls of `body(i, lanes)`, where `lanes` is Whole or, for the rest, Partial.
/// One body serves both, so an element's bits do not depend on where a range is split.
template <class T = float, class Body>
HWY_INLINE void for_each_vector(Index begin, Index end, const Body& body) {
  Index i = begin;
  for (; i + kLanesOf<T> <= end; i += kLanesOf<T>) body(i, Whole{});
  if (i < end) body(i, Partial{end - i});
}

/// Walks the rows [begin, end) of a matrix a few at a time, so that memory is read in order while per-column
/// values stay in registers. Calls `body(column, lanes, each_row)` for each vector of columns of those rows;
/// `each_row(f)` then calls `f(row, offset)` for each.
template <class Body>
HWY_INLINE void for_each_column_block(Index begin, Index end, Index columns, const Body& body) {
  constexpr int kRows = 8;
  for (Index top = begin; top < end; top += kRows) {
    const Index bottom = top + kRows < end ? top + kRows : end;
    for_each_vector(0, columns, [&](Index column, auto lanes) MINICNN_INLINE {
      body(column, lanes, [&](const auto& visit) MINICNN_INLINE {
        const auto at = [&](Index row) MINICNN_INLINE { visit(row, row * columns + column); };
        if (std::is_same_v<decltype(lanes), Whole> && bottom == top + kRows) {
          unrolled<kRows>([&](int r) MINICNN_INLINE { at(top + r); });
        } else {
          for (Index row = top; row < bottom; ++row) at(row);
        }
      });
    });
  }
}

HWY_INLINE float sum_of_lanes(Vector value) { return hn::GetLane(hn::SumOfLanes(kFloats, value)); }

// On every CPU a NaN value stays one, and a NaN bound limits nothing.
#if HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR
// x86 gives the second operand if either is NaN.
HWY_INLINE Vector at_least(Vector value, Vector low) { return hn::Max(low, value); }
HWY_INLINE Vector at_most(Vector value, Vector high) { return hn::Min(high, value); }
#else
HWY_INLINE Vector at_least(Vector value, Vector low) { return hn::IfThenElse(hn::Lt(value, low), low, value); }
HWY_INLINE Vector at_most(Vector value, Vector high) { return hn::IfThenElse(hn::Gt(value, high), high, value); }
#endif
HWY_INLINE Vector clamp(Vector value, Vector low, Vector high) { return at_most(at_least(value, low), high); }

/// Clamps an array of vectors, without the steps for bounds that are missing.
template <int kCount>
HWY_INLINE void clamp_each(Vector* values, Bounds bounds) {
  if (!std::isnan(bounds.low)) {
    unrolled<kCount>([&](int i) MINICNN_INLINE { values[i] = at_least(values[i], splat(bounds.low)); });
  }
  if (!std::isnan(bounds.high)) {
    unrolled<kCount>([&](int i) MINICNN_INLINE { values[i] = at_most(values[i], splat(bounds.high)); });
  }
}

/// The gradient of clamp: zero where the value reached a bound, else `dy`.
HWY_INLINE Vector clamp_gradient(Vector value, Vector dy, Vector low, Vector high) {
  return hn::IfThenZeroElse(hn::Or(hn::Le(value, low), hn::Ge(value, high)), dy);
}

}  // namespace minicnn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
