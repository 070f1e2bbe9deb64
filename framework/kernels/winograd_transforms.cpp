#include <minicnn/framework/kernels/winograd_transforms.hpp>

#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/kernels/targets.hpp>

#include <algorithm>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "minicnn/framework/kernels/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include <minicnn/framework/kernels/simd.hpp>

HWY_BEFORE_NAMESPACE();
namespace minicnn::kernels::HWY_NAMESPACE {
namespace {

using winograd::Points;
using winograd::Tiling;

// The polynomials are evaluated at 0, ±a, ±b and infinity. With a = 1/sqrt(2) and b = sqrt(2) instead of the
// usual 1 and 2, the matrices' entries are closer in size, and float32 loses less to cancellation.
constexpr float kB = std::numbers::sqrt2_v<float>;
constexpr float kA = kB / 2;
constexpr float kAA = 0.5F;
constexpr float kBB = 2.0F;
// G's rows are divided by the product of their point's distances from the other finite points.
constexpr float kScaleA = 1 / (2 * kAA * (kAA - kBB));
constexpr float kScaleB = 1 / (2 * kBB * (kBB - kAA));

HWY_INLINE Vector plus(Vector sum, float factor, Vector value) {
  return factor == 1 ? hn::Add(sum, value) : hn::MulAdd(splat(factor), value, sum);
}
HWY_INLINE Vector minus(Vector sum, float factor, Vector value) { return hn::NegMulAdd(splat(factor), value, sum); }
HWY_INLINE Vector times(float factor, Vector value) { return factor == 1 ? value : hn::Mul(splat(factor), value); }

constexpr float power(float base, int exponent) { return exponent == 0 ? 1 : base * power(base, exponent - 1); }

// Each matrix, applied to one column.

struct Bt {
  static constexpr int kIn = 6, kOut = 6;
  static HWY_INLINE void apply(const Vector* d, Vector* out) {
    const Vector even_a = minus(d[4], kBB, d[2]), odd_a = minus(d[3], kBB, d[1]);
    const Vector even_b = minus(d[4], kAA, d[2]), odd_b = minus(d[3], kAA, d[1]);
    out[0] = minus(hn::Add(d[0], d[4]), kAA + kBB, d[2]);
    out[1] = plus(even_a, kA, odd_a);
    out[2] = minus(even_a, kA, odd_a);
    out[3] = plus(even_b, kB, odd_b);
    out[4] = minus(even_b, kB, odd_b);
    out[5] = minus(hn::Add(d[1], d[5]), kAA + kBB, d[3]);
  }
};

// A, or G if scaled: a polynomial's values at the six points. Its even and odd halves serve both signs of a point.
template <int kTerms, bool kScaled>
struct Evaluate {
  static constexpr int kIn = kTerms, kOut = 6;
  static HWY_INLINE void apply(const Vector* terms, Vector* out) {
    const auto at = [&](float point, float square, float scale, Vector* pair) MINICNN_INLINE {
      Vector halves[2] = {terms[(kTerms - 1) / 2 * 2], terms[kTerms / 2 * 2 - 1]};
      unrolled<kTerms - 2>([&](int i) MINICNN_INLINE {
        const int j = kTerms - 3 - i;
        halves[j % 2] = plus(terms[j], square, halves[j % 2]);
      });
      pair[0] = plus(times(scale, halves[0]), scale * point, halves[1]);
      pair[1] = minus(times(scale, halves[0]), scale * point, halves[1]);
    };
    out[0] = terms[0];
    at(kA, kAA, kScaled ? kScaleA : 1, out + 1);
    at(kB, kBB, kScaled ? kScaleB : 1, out + 3);
    out[5] = terms[kTerms - 1];
  }
};

// Its transpose: At, or Gt if scaled.
template <int kTerms, bool kScaled>
struct Collect {
  static constexpr int kIn = 6, kOut = kTerms;
  static HWY_INLINE void apply(const Vector* m, Vector* out) {
    const Vector a[2] = {hn::Add(m[1], m[2]), hn::Sub(m[1], m[2])};
    const Vector b[2] = {hn::Add(m[3], m[4]), hn::Sub(m[3], m[4])};
    unrolled<kTerms>([&](auto term) MINICNN_INLINE {
      constexpr int kJ = decltype(term)::value;
      constexpr float kOfA = (kScaled ? kScaleA : 1) * power(kAA, kJ / 2) * power(kA, kJ % 2);
      constexpr float kOfB = (kScaled ? kScaleB : 1) * power(kBB, kJ / 2) * power(kB, kJ % 2);
      const bool outer = kJ == 0 || kJ == kTerms - 1;
      out[kJ] = plus(outer ? plus(m[kJ == 0 ? 0 : 5], kOfA, a[kJ % 2]) : times(kOfA, a[kJ % 2]), kOfB, b[kJ % 2]);
    });
  }
};

// M X Mt: down the columns that `load(j, column)` gives, then along the rows, which go to `store(i, row)`.
template <class Matrix, class Load, class Store>
HWY_INLINE void transform(const Load& load, const Store& store) {
  Vector half_done[Matrix::kOut][Matrix::kIn];
  for (int j = 0; j < Matrix::kIn; ++j) {
    Vector column[Matrix::kIn];
    Vector result[Matrix::kOut];
    load(j, column);
    Matrix::apply(column, result);
    unrolled<Matrix::kOut>([&](int i) MINICNN_INLINE { half_done[i][j] = result[i]; });
  }
  for (int i = 0; i < Matrix::kOut; ++i) {
    Vector result[Matrix::kOut];
    Matrix::apply(half_done[i], result);
    store(i, result);
  }
}

// Reads or writes a row or column of a small square matrix whose elements lie `stride` apart.
template <int kSide>
HWY_INLINE void load_column(const float* matrix, Index stride, int j, Vector* column) {
  unrolled<kSide>([&](int i) MINICNN_INLINE { column[i] = hn::LoadU(kFloats, matrix + (i * kSide + j) * stride); });
}

template <int kSide>
HWY_INLINE void store_row(float* matrix, Index stride, int i, const Vector* row) {
  unrolled<kSide>([&](int j) MINICNN_INLINE { hn::StoreU(row[j], kFloats, matrix + (i * kSide + j) * stride); });
}

// Calls `body(n, image, top, left)` for the nth of `count` tiles, with the offset of its image.
template <class Body>
HWY_INLINE void for_each_tile(const Tiling& tiling, Index first, Index count, const Body& body) {
  Index across = first % tiling.tiles_across;
  Index down = first / tiling.tiles_across % tiling.tiles_down;
  Index image = first / tiling.tiles_across / tiling.tiles_down;
  for (Index n = 0; n < count; ++n) {
    body(n, image * tiling.height * tiling.width * tiling.channels, down * tiling.tile - tiling.top,
         across * tiling.tile - tiling.left);
    if (++across == tiling.tiles_across) across = 0, ++down;
    if (down == tiling.tiles_down) down = 0, ++image;
  }
}

template <class Matrix>
HWY_INLINE void transform_tiles(const float* images, const Tiling tiling, Index first, Index count, Points points) {
  constexpr int kSide = Matrix::kIn;
  const Index channels = tiling.channels;
  Scratch scratch;
  float* const zeros = scratch.reserve(kSide * channels);  // stands in for rows of padding
  std::fill_n(zeros, kSide * channels, 0.0F);

  for_each_tile(tiling, first, count, [&](Index n, Index image, Index top, Index left) MINICNN_INLINE {
    const Index skipped = std::max<Index>(-left, 0);
    const Index real = std::min<Index>(kSide, tiling.width - left) - skipped;
    const float* rows[kSide];
    unrolled<kSide>([&](int i) MINICNN_INLINE {
      const bool inside = real > 0 && top + i >= 0 && top + i < tiling.height;
      rows[i] = inside ? images + image + ((top + i) * tiling.width + left + skipped) * channels : zeros;
    });
    for_each_vector(0, channels, [&](Index c, auto lanes) MINICNN_INLINE {
      transform<Matrix>(
          [&](int j, Vector* column) MINICNN_INLINE {
            if (j < skipped || j - skipped >= real) {
              unrolled<kSide>([&](int i) MINICNN_INLINE { column[i] = hn::Zero(kFloats); });
            } else {
              const Index offset = (j - skipped) * channels + c;
              unrolled<kSide>([&](int i) MINICNN_INLINE { column[i] = lanes.load(rows[i] + offset); });
            }
          },
          [&](int i, const Vector* row)
              MINICNN_INLINE { store_row<6>(points.data + n * points.row + c, points.matrix, i, row); });
    });
  });
}

void transform_input(const float* x, const Tiling& tiling, Index first, Index count, Points points) {
  transform_tiles<Bt>(x, tiling, first, count, points);
}

void transform_gradient(const float* dy, const Tiling& tiling, Index first, Index count, Points points) {
  if (tiling.tile == 4) return transform_tiles<Evaluate<4, false>>(dy, tiling, first, count, points);
  transform_tiles<Evaluate<2, false>>(dy, tiling, first, count, points);
}

// Stays zero unless it is shown an infinity or a NaN.
HWY_INLINE Vector probe(Vector so_far, Vector value) { return hn::MulAdd(value, hn::Zero(kFloats), so_far); }

template <int kTile>
bool finish_tiles(Points points, const Tiling& shared_tiling, Index first, Index count, Index channels, float* y,
                  Epilogue epilogue) {
  const Tiling tiling = shared_tiling;  // a copy, which the stores cannot alias
  const Index y_row = tiling.width * tiling.channels;
  Vector spoilt = hn::Zero(kFloats);
  for_each_tile(tiling, first, count, [&](Index n, Index image, Index top, Index left) MINICNN_INLINE {
    const Index height = tiling.height - top;
    const Index width = tiling.width - left;
    for_each_vector(0, channels, [&](Index c, auto lanes) MINICNN_INLINE {
      const Vector bias = epilogue.bias != nullptr ? lanes.load(epilogue.bias + c) : hn::Zero(kFloats);
      const Index corner = image + top * y_row + left * tiling.channels + c;
      transform<Collect<kTile, false>>(
          [&](int j, Vector* column)
              MINICNN_INLINE { load_column<6>(points.data + n * points.row + c, points.matrix, j, column); },
          [&](int i, Vector* row) MINICNN_INLINE {
            if (i >= height) return;
            const auto each_real = [&](const auto& visit) MINICNN_INLINE {
              unrolled<kTile>([&](int j) MINICNN_INLINE {
                if (j == 0 || j < width) visit(row[j], corner + i * y_row + j * tiling.channels);
              });
            };
            spoilt = probe(spoilt, hn::Add(row[0], row[kTile - 1]));  // these two hold all six points
            unrolled<kTile>([&](int j) MINICNN_INLINE { row[j] = hn::Add(row[j], bias); });
            if (epilogue.addend != nullptr) {
              each_real([&](Vector& value, Index at)
                            MINICNN_INLINE { value = hn::Add(value, lanes.load(epilogue.addend + at)); });
            }
            clamp_each<kTile>(row, epilogue.bounds);
            each_real([&](Vector& value, Index at) MINICNN_INLINE { lanes.store(value, y + at); });
          });
    });
  });
  return sum_of_lanes(spoilt) == 0;
}

bool transform_output(Points points, const Tiling& tiling, Index first, Index count, Index channels, float* y,
                      Epilogue epilogue) {
  return (tiling.tile == 4 ? finish_tiles<4> : finish_tiles<2>)(points, tiling, first, count, channels, y, epilogue);
}

// Calls `body(side, first, step)`: the side as a constant, and how to walk a panel of filters.
template <class Body>
HWY_INLINE void with_filters(Index side, bool flipped, const Body& body) {
  const Index first = flipped ? (side * side - 1) * kPanel : 0;
  const Index step = flipped ? -kPanel : kPanel;
  side == 3 ? body(std::integral_constant<int, 3>(), first, step) : body(std::integral_constant<int, 5>(), first, step);
}

void transform_filters(const float* filters, Index side, bool flipped, float* points, Index stride) {
  with_filters(side, flipped, [&]<int kSide>(std::integral_constant<int, kSide>, Index first, Index step) {
    for (Index c = 0; c < kPanel; c += kLanes) {
      transform<Evaluate<kSide, true>>(
          [&](int j, Vector* column) MINICNN_INLINE { load_column<kSide>(filters + first + c, step, j, column); },
          [&](int i, const Vector* row) MINICNN_INLINE { store_row<6>(points + c, stride, i, row); });
    }
  });
}

bool transform_filter_gradients(const float* points, Index stride, Index side, bool flipped, float* filters) {
  Vector spoilt = hn::Zero(kFloats);
  with_filters(side, flipped, [&]<int kSide>(std::integral_constant<int, kSide>, Index first, Index step) {
    for (Index c = 0; c < kPanel; c += kLanes) {
      transform<Collect<kSide, true>>([&](int j, Vector* column)
                                          MINICNN_INLINE { load_column<6>(points + c, stride, j, column); },
                                      [&](int i, const Vector* row) MINICNN_INLINE {
                                        spoilt = probe(spoilt, hn::Add(row[0], row[kSide - 1]));
                                        store_row<kSide>(filters + first + c, step, i, row);
                                      });
    }
  });
  return sum_of_lanes(spoilt) == 0;
}

}  // namespace
}  // namespace minicnn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace minicnn::kernels {

HWY_EXPORT(transform_input);
HWY_EXPORT(transform_gradient);
HWY_EXPORT(transform_output);
HWY_EXPORT(transform_filters);
HWY_EXPORT(transform_filter_gradients);

void winograd::transform_input(const float* x, const Tiling& tiling, Index first, Index count, Points points) {
  HWY_DYNAMIC_DISPATCH(transform_input)(x, tiling, first, count, points);
}

void winograd::transform_gradient(const float* dy, const Tiling& tiling, Index first, Index count, Points points) {
  HWY_DYNAMIC_DISPATCH(transform_gradient)(dy, tiling, first, count, points);
}

bool winograd::transform_output(Points points, const Tiling& tiling, Index first, Index count, Index channels, float* y,
                                Epilogue epilogue) {
  return HWY_DYNAMIC_DISPATCH(transform_output)(points, tiling, first, count, channels, y, epilogue);
}

void winograd::transform_filters(const float* filters, Index side, bool flipped, float* points, Index stride) {
  HWY_DYNAMIC_DISPATCH(transform_filters)(filters, side, flipped, points, stride);
}

bool winograd::transform_filter_gradients(const float* points, Index stride, Index side, bool flipped, float* filters) {
  return HWY_DYNAMIC_DISPATCH(transform_filter_gradients)(points, stride, side, flipped, filters);
}

}  // namespace minicnn::kernels
#endif
