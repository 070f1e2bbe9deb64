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

using winograd::kTile;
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

HWY_INLINE Vector plus(Vector sum, float factor, Vector value) { return hn::MulAdd(splat(factor), value, sum); }
HWY_INLINE Vector minus(Vector sum, float factor, Vector value) { return hn::NegMulAdd(splat(factor), value, sum); }
HWY_INLINE Vector times(float factor, Vector value) { return hn::Mul(splat(factor), value); }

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

struct At {
  static constexpr int kIn = 6, kOut = 4;
  static HWY_INLINE void apply(const Vector* m, Vector* out) {
    const Vector even_a = hn::Add(m[1], m[2]), odd_a = times(kA, hn::Sub(m[1], m[2]));
    const Vector even_b = hn::Add(m[3], m[4]), odd_b = times(kB, hn::Sub(m[3], m[4]));
    out[0] = hn::Add(hn::Add(m[0], even_a), even_b);
    out[1] = hn::Add(odd_a, odd_b);
    out[2] = plus(times(kAA, even_a), kBB, even_b);
    out[3] = plus(plus(m[5], kAA, odd_a), kBB, odd_b);
  }
};

struct A {
  static constexpr int kIn = 4, kOut = 6;
  static HWY_INLINE void apply(const Vector* y, Vector* out) {
    const Vector even_a = plus(y[0], kAA, y[2]), odd_a = plus(y[1], kAA, y[3]);
    const Vector even_b = plus(y[0], kBB, y[2]), odd_b = plus(y[1], kBB, y[3]);
    out[0] = y[0];
    out[1] = plus(even_a, kA, odd_a);
    out[2] = minus(even_a, kA, odd_a);
    out[3] = plus(even_b, kB, odd_b);
    out[4] = minus(even_b, kB, odd_b);
    out[5] = y[3];
  }
};

struct G {
  static constexpr int kIn = 3, kOut = 6;
  static HWY_INLINE void apply(const Vector* w, Vector* out) {
    const Vector even_a = times(kScaleA, plus(w[0], kAA, w[2])), even_b = times(kScaleB, plus(w[0], kBB, w[2]));
    out[0] = w[0];
    out[1] = plus(even_a, kScaleA * kA, w[1]);
    out[2] = minus(even_a, kScaleA * kA, w[1]);
    out[3] = plus(even_b, kScaleB * kB, w[1]);
    out[4] = minus(even_b, kScaleB * kB, w[1]);
    out[5] = w[2];
  }
};

struct Gt {
  static constexpr int kIn = 6, kOut = 3;
  static HWY_INLINE void apply(const Vector* m, Vector* out) {
    const Vector even_a = times(kScaleA, hn::Add(m[1], m[2])), even_b = times(kScaleB, hn::Add(m[3], m[4]));
    out[0] = hn::Add(hn::Add(m[0], even_a), even_b);
    out[1] = plus(times(kScaleA * kA, hn::Sub(m[1], m[2])), kScaleB * kB, hn::Sub(m[3], m[4]));
    out[2] = plus(plus(m[5], kAA, even_a), kBB, even_b);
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
    body(n, image * tiling.height * tiling.width * tiling.channels, down * kTile - tiling.top,
         across * kTile - tiling.left);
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
  transform_tiles<A>(dy, tiling, first, count, points);
}

// Stays zero unless it is shown an infinity or a NaN.
HWY_INLINE Vector probe(Vector so_far, Vector value) { return hn::MulAdd(value, hn::Zero(kFloats), so_far); }

bool transform_output(Points points, const Tiling& shared_tiling, Index first, Index count, Index channels, float* y,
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
      transform<At>([&](int j, Vector* column)
                        MINICNN_INLINE { load_column<6>(points.data + n * points.row + c, points.matrix, j, column); },
                    [&](int i, Vector* row) MINICNN_INLINE {
                      if (i >= height) return;
                      const auto each_real = [&](const auto& visit) MINICNN_INLINE {
                        unrolled<kTile>([&](int j) MINICNN_INLINE {
                          if (j == 0 || j < width) visit(row[j], corner + i * y_row + j * tiling.channels);
                        });
                      };
                      spoilt = probe(spoilt, hn::Add(row[0], row[3]));  // between them, these two hold all six points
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

void transform_filters(const float* filters, bool flipped, float* points, Index stride) {
  for (Index c = 0; c < kPanel; c += kLanes) {
    const float* const from = filters + c + (flipped ? 8 * kPanel : 0);
    transform<G>([&](int j, Vector* column)
                     MINICNN_INLINE { load_column<3>(from, flipped ? -kPanel : kPanel, j, column); },
                 [&](int i, const Vector* row) MINICNN_INLINE { store_row<6>(points + c, stride, i, row); });
  }
}

bool transform_filter_gradients(const float* points, Index stride, float* filters) {
  Vector spoilt = hn::Zero(kFloats);
  for (Index c = 0; c < kPanel; c += kLanes) {
    transform<Gt>([&](int j, Vector* column) MINICNN_INLINE { load_column<6>(points + c, stride, j, column); },
                  [&](int i, const Vector* row) MINICNN_INLINE {
                    spoilt = probe(spoilt, hn::Add(row[0], row[2]));
                    store_row<3>(filters + c, kPanel, i, row);
                  });
  }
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

void winograd::transform_filters(const float* filters, bool flipped, float* points, Index stride) {
  HWY_DYNAMIC_DISPATCH(transform_filters)(filters, flipped, points, stride);
}

bool winograd::transform_filter_gradients(const float* points, Index stride, float* filters) {
  return HWY_DYNAMIC_DISPATCH(transform_filter_gradients)(points, stride, filters);
}

}  // namespace minicnn::kernels
#endif
