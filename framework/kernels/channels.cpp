#include <minicnn/framework/kernels/channels.hpp>

#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/targets.hpp>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "minicnn/framework/kernels/channels.cpp"
#include <hwy/foreach_target.h>

#include <minicnn/framework/kernels/simd.hpp>

HWY_BEFORE_NAMESPACE();
namespace minicnn::kernels::HWY_NAMESPACE {
namespace {

// An Affine for one vector of channels.
struct AffineLanes {
  Vector mean, scale, shift, low, high;

  template <class Lanes>
  static HWY_INLINE AffineLanes load(const Affine& affine, Index c, Lanes lanes) {
    return {lanes.load(affine.mean + c), lanes.load(affine.scale + c), lanes.load(affine.shift + c),
            splat(affine.bounds.low), splat(affine.bounds.high)};
  }

  HWY_INLINE Vector unclamped(Vector x) const { return hn::MulAdd(hn::Sub(x, mean), scale, shift); }
  HWY_INLINE Vector passed(Vector x, Vector dy) const { return clamp_gradient(unclamped(x), dy, low, high); }
};

void apply_affine(const float* x, Matrix size, const Affine& affine, float* y) {
  parallel_for(size.rows, size.channels, [=](Index begin, Index end) {
    for_each_column_block(begin, end, size.channels, [=](Index c, auto lanes, const auto& each_row) MINICNN_INLINE {
      const auto map = AffineLanes::load(affine, c, lanes);
      each_row([&](Index, Index at) MINICNN_INLINE {
        lanes.store(clamp(map.unclamped(lanes.load(x + at)), map.low, map.high), y + at);
      });
    });
  });
}

void affine_gradient(const float* x, const float* dy, Matrix size, const Affine& affine, const float* slope,
                     const float* offset, float* dx) {
  parallel_for(size.rows, 2 * size.channels, [=](Index begin, Index end) {
    for_each_column_block(begin, end, size.channels, [=](Index c, auto lanes, const auto& each_row) MINICNN_INLINE {
      const auto map = AffineLanes::load(affine, c, lanes);
      const Vector slopes = slope != nullptr ? lanes.load(slope + c) : hn::Zero(kFloats);
      const Vector offsets = slope != nullptr ? lanes.load(offset + c) : hn::Zero(kFloats);
      each_row([&](Index, Index at) MINICNN_INLINE {
        const Vector input = lanes.load(x + at);
        const Vector rest = slope != nullptr ? hn::MulAdd(hn::Sub(input, map.mean), slopes, offsets) : offsets;
        lanes.store(hn::MulAdd(map.passed(input, lanes.load(dy + at)), map.scale, rest), dx + at);
      });
    });
  });
}

// Sums two terms per element in float32, over parts short enough for that, and hands each part's sums to `finish`.
// `prepare(begin, end)` starts a part, and `terms(c, lanes)` gives a function (at, first, second) that adds to both.
template <class Prepare, class Terms, class Finish>
HWY_INLINE void sum_in_parts(Matrix size, const Prepare& prepare, const Terms& terms, const Finish& finish) {
  constexpr Index kPartRows = 512;
  const Index padded = round_up(size.channels, kLanes);
  Scratch scratch;
  float* const sums = scratch.reserve(2 * padded);
  for (Index begin = 0; begin < size.rows; begin += kPartRows) {
    const Index end = std::min(begin + kPartRows, size.rows);
    prepare(begin, end);
    std::fill_n(sums, 2 * padded, 0.0F);
    for_each_column_block(begin, end, size.channels, [&](Index c, auto lanes, const auto& each_row) MINICNN_INLINE {
      const auto add = terms(c, lanes);
      Vector first = hn::Zero(kFloats), second = hn::Zero(kFloats);
      each_row([&](Index, Index at) MINICNN_INLINE { add(at, first, second); });
      hn::Store(hn::Add(first, hn::Load(kFloats, sums + c)), kFloats, sums + c);
      hn::Store(hn::Add(second, hn::Load(kFloats, sums + padded + c)), kFloats, sums + padded + c);
    });
#pragma omp simd
    for (Index c = 0; c < size.channels; ++c) {
      finish(c, static_cast<double>(end - begin), double{sums[c]}, double{sums[padded + c]});
    }
  }
}

void add_sums(const float* x, Matrix size, double* sums) {
  sum_in_parts(
      size, [](Index, Index) {},
      [=](Index, auto lanes) MINICNN_INLINE {
        return [=](Index at, Vector& sum, Vector&) MINICNN_INLINE { sum = hn::Add(sum, lanes.load(x + at)); };
      },
      [=](Index c, double, double sum, double) MINICNN_INLINE { sums[c] += sum; });
}

void add_moments(const float* x, Matrix size, double* sums) {
  // Squares are taken about a centre near the mean, from a few rows of the part, so that nothing cancels.
  constexpr int kSamples = 8;
  Scratch scratch;
  float* const centres = scratch.reserve(size.channels);
  sum_in_parts(
      size,
      [=](Index begin, Index end) MINICNN_INLINE {
        for_each_vector(0, size.channels, [=](Index c, auto lanes) MINICNN_INLINE {
          Vector sum = hn::Zero(kFloats);
          for (Index i = 0; i < kSamples; ++i) {
            const Index row = begin + (end - begin) * (2 * i + 1) / (2 * kSamples);
            sum = hn::MulAdd(lanes.load(x + row * size.channels + c), splat(1.0F / kSamples), sum);
          }
          lanes.store(sum, centres + c);
        });
      },
      [=](Index c, auto lanes) MINICNN_INLINE {
        return [=, centre = lanes.load(centres + c)](Index at, Vector& sum, Vector& squares) MINICNN_INLINE {
          const Vector deviation = hn::Sub(lanes.load(x + at), centre);
          sum = hn::Add(sum, deviation);
          squares = hn::MulAdd(deviation, deviation, squares);
        };
      },
      [=](Index c, double rows, double sum, double squares) MINICNN_INLINE {
        const double centre = centres[c];
        sums[c] += sum + rows * centre;
        sums[size.channels + c] += squares + centre * (2 * sum + rows * centre);
      });
}

void add_gradient_sums(const float* x, const float* dy, Matrix size, const Affine& affine, double* sums) {
  sum_in_parts(
      size, [](Index, Index) {},
      [=](Index c, auto lanes) MINICNN_INLINE {
        return [=, map = AffineLanes::load(affine, c, lanes)](Index at, Vector& sum, Vector& products) MINICNN_INLINE {
          const Vector input = lanes.load(x + at);
          const Vector gradient = map.passed(input, lanes.load(dy + at));
          sum = hn::Add(sum, gradient);
          products = hn::MulAdd(gradient, hn::Sub(input, map.mean), products);
        };
      },
      [=](Index c, double, double sum, double products) MINICNN_INLINE {
        sums[c] += sum;
        sums[size.channels + c] += products;
      });
}

}  // namespace
}  // namespace minicnn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace minicnn::kernels {

HWY_EXPORT(apply_affine);
HWY_EXPORT(affine_gradient);
HWY_EXPORT(add_sums);
HWY_EXPORT(add_moments);
HWY_EXPORT(add_gradient_sums);

void apply_affine(const float* x, Matrix size, const Affine& affine, float* y) {
  HWY_DYNAMIC_DISPATCH(apply_affine)(x, size, affine, y);
}

void affine_gradient(const float* x, const float* dy, Matrix size, const Affine& affine, const float* slope,
                     const float* offset, float* dx) {
  HWY_DYNAMIC_DISPATCH(affine_gradient)(x, dy, size, affine, slope, offset, dx);
}

void add_sums(const float* x, Matrix size, double* sums) { HWY_DYNAMIC_DISPATCH(add_sums)(x, size, sums); }
void add_moments(const float* x, Matrix size, double* sums) { HWY_DYNAMIC_DISPATCH(add_moments)(x, size, sums); }

void add_gradient_sums(const float* x, const float* dy, Matrix size, const Affine& affine, double* sums) {
  HWY_DYNAMIC_DISPATCH(add_gradient_sums)(x, dy, size, affine, sums);
}

}  // namespace minicnn::kernels
#endif
