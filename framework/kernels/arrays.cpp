#include <minicnn/framework/kernels/arrays.hpp>

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/targets.hpp>

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "minicnn/framework/kernels/arrays.cpp"
#include <hwy/foreach_target.h>

#include <minicnn/framework/kernels/simd.hpp>

HWY_BEFORE_NAMESPACE();
namespace minicnn::kernels::HWY_NAMESPACE {
namespace {

// out = combine(a, b), element by element.
template <class Combine>
void zip(const float* a, const float* b, float* out, Index count, const Combine& combine) {
  parallel_for(count, 1, [&](Index begin, Index end) {
    for_each_vector(begin, end, [=](Index i, auto lanes) MINICNN_INLINE {
      lanes.store(combine(lanes.load(a + i), lanes.load(b + i)), out + i);
    });
  });
}

void add(const float* a, const float* b, float* out, Index count, Bounds bounds) {
  zip(a, b, out, count,
      [=](Vector u, Vector v) MINICNN_INLINE { return clamp(hn::Add(u, v), splat(bounds.low), splat(bounds.high)); });
}

void multiply(const float* a, const float* b, float* out, Index count) {
  zip(a, b, out, count, [](Vector u, Vector v) MINICNN_INLINE { return hn::Mul(u, v); });
}

void clamp_all(const float* x, float* y, Index count, Bounds bounds) {
  zip(x, x, y, count,
      [=](Vector value, Vector) MINICNN_INLINE { return clamp(value, splat(bounds.low), splat(bounds.high)); });
}

void clamp_gradient_all(const float* y, const float* dy, float* dx, Index count, Bounds bounds) {
  zip(y, dy, dx, count, [=](Vector value, Vector gradient) MINICNN_INLINE {
    return clamp_gradient(value, gradient, splat(bounds.low), splat(bounds.high));
  });
}

void pad_rows(const float* from, Index from_stride, float* to, Index to_stride, Index rows, Index before, Index width,
              Index to_width) {
  for (Index row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
    const auto zero = [&](Index i, auto lanes) MINICNN_INLINE { lanes.store(hn::Zero(kFloats), to + i); };
    for_each_vector(0, before, zero);
    for_each_vector(0, width,
                    [&](Index i, auto lanes) MINICNN_INLINE { lanes.store(lanes.load(from + i), to + before + i); });
    for_each_vector(before + width, to_width, zero);
  }
}

void add_runs(const float* from, float* to, Index length, Loop outer, Loop middle, Loop inner) {
  for (Index i = 0; i < outer.count; ++i, from += outer.from_step, to += outer.to_step) {
    for_each_vector(0, length, [&](Index at, auto lanes) MINICNN_INLINE {
      for (Index j = 0; j < middle.count; ++j) {
        for (Index k = 0; k < inner.count; ++k) {
          float* const sum = to + at + j * middle.to_step + k * inner.to_step;
          const Vector term = lanes.load(from + at + j * middle.from_step + k * inner.from_step);
          hn::StoreU(hn::Add(hn::LoadU(kFloats, sum), term), kFloats, sum);
        }
      }
    });
  }
}

#if HWY_TARGET != HWY_SCALAR
constexpr Index kTallest = std::min<Index>(kLanes, 8);

// Transposes kRows (4 or 8) rows of 4 columns. Interleaving works within 128-bit blocks, so with 8 rows
// each vector holds one row in its lower block and the row four further on in its upper one.
template <Index kRows>
HWY_INLINE void transpose_four_columns(const float* from, Index from_stride, float* to, Index to_stride) {
  const hn::CappedTag<float, kRows> d;
  const hn::Repartition<std::uint64_t, decltype(d)> pairs;
  const auto row = [&](Index r) MINICNN_INLINE {
    const hn::CappedTag<float, 4> block;
    if constexpr (kRows == 4) {
      return hn::LoadU(block, from + r * from_stride);
    } else {
      return hn::Combine(d, hn::LoadU(block, from + (r + 4) * from_stride), hn::LoadU(block, from + r * from_stride));
    }
  };
  const auto store_two = [&](auto top, auto bottom, Index c) MINICNN_INLINE {
    const auto a = hn::BitCast(pairs, top);
    const auto b = hn::BitCast(pairs, bottom);
    hn::StoreU(hn::BitCast(d, hn::InterleaveLower(pairs, a, b)), d, to + c * to_stride);
    hn::StoreU(hn::BitCast(d, hn::InterleaveUpper(pairs, a, b)), d, to + (c + 1) * to_stride);
  };
  const auto r0 = row(0), r1 = row(1), r2 = row(2), r3 = row(3);
  store_two(hn::InterleaveLower(d, r0, r1), hn::InterleaveLower(d, r2, r3), 0);
  store_two(hn::InterleaveUpper(d, r0, r1), hn::InterleaveUpper(d, r2, r3), 2);
}

// For at least kRows rows and 4 columns. Blocks at the edges move back to overlap their neighbours.
template <Index kRows>
void transpose_by(const float* from, Index from_stride, float* to, Index to_stride, Index rows, Index columns) {
  constexpr Index kLine = 16;  // squares of whole cache lines, so that each line is visited once
  const auto square = [&](Index top, Index left) MINICNN_INLINE {
    for (Index next_c = left; next_c < std::min(left + kLine, columns); next_c += 4) {
      const Index c = std::min(next_c, columns - 4);
      for (Index next_r = top; next_r < std::min(top + kLine, rows); next_r += kRows) {
        const Index r = std::min(next_r, rows - kRows);
        transpose_four_columns<kRows>(from + r * from_stride + c, from_stride, to + c * to_stride + r, to_stride);
      }
    }
  };
  // Along the longer side, so that few lines are walked at once and the CPU can fetch them ahead.
  for (Index across = 0; across < std::min(rows, columns); across += kLine) {
    for (Index along = 0; along < std::max(rows, columns); along += kLine) {
      rows < columns ? square(across, along) : square(along, across);
    }
  }
}
#endif

void transpose_block(const float* from, Index from_stride, float* to, Index to_stride, Index rows, Index columns) {
#if HWY_TARGET != HWY_SCALAR
  if (columns >= 4 && rows >= kTallest) return transpose_by<kTallest>(from, from_stride, to, to_stride, rows, columns);
  if (columns >= 4 && rows >= 4) return transpose_by<4>(from, from_stride, to, to_stride, rows, columns);
#endif
  for (Index r = 0; r < rows; ++r) {
    for (Index c = 0; c < columns; ++c) std::memcpy(to + c * to_stride + r, from + r * from_stride + c, sizeof(float));
  }
}

}  // namespace
}  // namespace minicnn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace minicnn::kernels {

HWY_EXPORT(add);
HWY_EXPORT(multiply);
HWY_EXPORT(clamp_all);
HWY_EXPORT(clamp_gradient_all);
HWY_EXPORT(pad_rows);
HWY_EXPORT(add_runs);
HWY_EXPORT(transpose_block);

void copy(const float* from, float* to, Index count) {
  parallel_for(count, 1, [&](Index begin, Index end) { std::copy(from + begin, from + end, to + begin); });
}

void add(const float* a, const float* b, float* out, Index count, Bounds bounds) {
  HWY_DYNAMIC_DISPATCH(add)(a, b, out, count, bounds);
}

void multiply(const float* a, const float* b, float* out, Index count) {
  HWY_DYNAMIC_DISPATCH(multiply)(a, b, out, count);
}

void clamp(const float* x, float* y, Index count, Bounds bounds) {
  HWY_DYNAMIC_DISPATCH(clamp_all)(x, y, count, bounds);
}

void clamp_gradient(const float* y, const float* dy, float* dx, Index count, Bounds bounds) {
  HWY_DYNAMIC_DISPATCH(clamp_gradient_all)(y, dy, dx, count, bounds);
}

void transpose_block(const float* from, Index from_stride, float* to, Index to_stride, Index rows, Index columns) {
  HWY_DYNAMIC_DISPATCH(transpose_block)(from, from_stride, to, to_stride, rows, columns);
}

void pad_rows(const float* from, Index from_stride, float* to, Index to_stride, Index rows, Index before, Index width,
              Index to_width) {
  HWY_DYNAMIC_DISPATCH(pad_rows)(from, from_stride, to, to_stride, rows, before, width, to_width);
}

void add_runs(const float* from, float* to, Index length, Loop outer, Loop middle, Loop inner) {
  HWY_DYNAMIC_DISPATCH(add_runs)(from, to, length, outer, middle, inner);
}

void transpose(const float* from, float* to, Index matrices, Index rows, Index columns) {
  // Threads share out bands of the longer side, so that one large matrix is split too.
  constexpr Index kBand = 512;
  const Index band_rows = rows > columns ? kBand : rows;
  const Index band_columns = rows > columns ? columns : kBand;
  const Index bands = divide_up(std::max(rows, columns), kBand);
  parallel_for(matrices * bands, rows * columns / bands, [&](Index begin, Index end) {
    for (Index item = begin; item < end; ++item) {
      const Index start = item / bands * rows * columns;
      const Index r = rows > columns ? item % bands * kBand : 0;
      const Index c = rows > columns ? 0 : item % bands * kBand;
      transpose_block(from + start + r * columns + c, columns, to + start + c * rows + r, rows,
                      std::min(band_rows, rows - r), std::min(band_columns, columns - c));
    }
  });
}

}  // namespace minicnn::kernels
#endif
