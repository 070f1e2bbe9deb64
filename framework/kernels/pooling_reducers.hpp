// The three ways to reduce a window, for a vector of windows at once. Compiled per target, like simd.hpp.
//
// A reducer starts empty, is shown each cell with `add(values, position)`, and gives `value`.
#if defined(MINICNN_KERNELS_POOLING_REDUCERS_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef MINICNN_KERNELS_POOLING_REDUCERS_HPP
#undef MINICNN_KERNELS_POOLING_REDUCERS_HPP
#else
#define MINICNN_KERNELS_POOLING_REDUCERS_HPP
#endif

#include <minicnn/framework/kernels/pooling_passes.hpp>
#include <minicnn/framework/kernels/simd.hpp>

#include <limits>

HWY_BEFORE_NAMESPACE();
namespace minicnn::kernels::HWY_NAMESPACE {

using Positions = hn::Vec<hn::ScalableTag<Argmax>>;

HWY_INLINE Positions splat_position(Index position) {
  return hn::Set(hn::ScalableTag<Argmax>(), static_cast<Argmax>(position));
}

// The even or the odd lanes of two vectors that follow each other in memory.
template <class T, bool kOdd, class V>
HWY_INLINE V alternate_lanes(V lower, [[maybe_unused]] V upper) {
#if HWY_TARGET == HWY_SCALAR
  return kOdd ? upper : lower;
#else
  const hn::ScalableTag<T> d;
  return kOdd ? hn::ConcatOdd(d, upper, lower) : hn::ConcatEven(d, upper, lower);
#endif
}

template <class T, Reduction kReduction>
struct Reducer {
  using Element = T;
  using Tag = hn::ScalableTag<T>;
  using Values = hn::Vec<Tag>;

  static constexpr bool kAverages = kReduction == Reduction::average;
  static constexpr bool kAnyOrder = kReduction != Reduction::exact_max;
  static constexpr bool kProbes = kReduction == Reduction::quick_max && std::is_floating_point_v<T>;
  static constexpr bool kLocates = kReduction == Reduction::exact_max && std::is_same_v<T, float>;

  /// What padding holds: it changes no result. Adding -0 changes not even a sign, so compilers drop it.
  static constexpr T kNeutral = kAverages                     ? static_cast<T>(-0.0)
                                : std::is_floating_point_v<T> ? -std::numeric_limits<T>::infinity()
                                                              : std::numeric_limits<T>::lowest();

  Values value;
  Values probe;        // the sum of the cells: NaN if one was. Adding is cheaper than testing each.
  Positions position;  // of the maximum

  /// `first` is the window's first real cell, which wins if nothing is above the neutral value.
  static HWY_INLINE Reducer empty(Positions first) {
    return {hn::Set(Tag(), kNeutral), hn::Set(Tag(), static_cast<T>(-0.0)), first};
  }

  /// Saying that the cell is the first spares a step, where the compiler can see it.
  HWY_INLINE void add(Values cells, [[maybe_unused]] Positions at, bool is_first = false) {
    if (kAnyOrder && __builtin_constant_p(is_first) && is_first) {
      value = probe = cells;
    } else if constexpr (kAverages) {
      value = hn::Add(value, cells);
    } else if constexpr (kReduction == Reduction::quick_max) {
      value = hn::Max(cells, value);
      if constexpr (kProbes) probe = hn::Add(probe, cells);
    } else {
      const auto wins = hn::Or(hn::Gt(cells, value), hn::IsNaN(cells));
      value = hn::IfThenElse(wins, cells, value);
      if constexpr (kLocates) position = hn::IfThenElse(hn::RebindMask(hn::ScalableTag<Argmax>(), wins), at, position);
    }
  }
};

/// Collects reducers' probes. Sums that overflow in both directions raise a false alarm, which only costs time.
template <class R>
struct NanWatch {
  R::Values marks;

  static HWY_INLINE NanWatch start() { return {hn::Zero(typename R::Tag())}; }

  HWY_INLINE void see([[maybe_unused]] const R& reducer) {
    if constexpr (R::kProbes) marks = hn::Or(marks, hn::VecFromMask(typename R::Tag(), hn::IsNaN(reducer.probe)));
  }
  HWY_INLINE bool clear() const {
    if constexpr (R::kProbes) return hn::AllFalse(typename R::Tag(), hn::IsNaN(marks));
    return true;
  }
};

/// Calls `body` with the type of the reducer for `reduction`. Integers have only the quick maximum.
template <class T, class Body>
HWY_INLINE bool with_reducer([[maybe_unused]] Reduction reduction, const Body& body) {
  if constexpr (std::is_floating_point_v<T>) {
    if (reduction == Reduction::average) return body(std::type_identity<Reducer<T, Reduction::average>>());
    if (reduction == Reduction::exact_max) return body(std::type_identity<Reducer<T, Reduction::exact_max>>());
  }
  return body(std::type_identity<Reducer<T, Reduction::quick_max>>());
}

}  // namespace minicnn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
