#include <minicnn/framework/kernels/gemm.hpp>

#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/targets.hpp>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "minicnn/framework/kernels/gemm.cpp"
#include <hwy/foreach_target.h>

#include <minicnn/framework/kernels/simd.hpp>

HWY_BEFORE_NAMESPACE();
namespace minicnn::kernels::HWY_NAMESPACE {
namespace {

// The register tile. 6 rows of sums, one row of B and one number of A fill AVX2's 16 registers at 2 vectors
// wide, and the 32 of AVX-512 and NEON at 4. Keeping two FMA units busy takes 8 independent sums, so a tile
// of one vector is 8 rows tall, and a tile of one row is 8 vectors wide.
constexpr int kVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int kVectorsForOneRow = 8;
constexpr int tile_rows(int vectors) { return vectors == 1 ? 8 : vectors <= kVectors ? 6 : 1; }

// A strip of B this deep stays in L1 while the rows of a block of A stream past it.
constexpr Index kDeepest = 320;
constexpr Index kBlockRows = 96;

// A block of rows, times a strip of columns one tile wide, over one slice of k.
struct Strip {
  const float* a;
  Offsets a_rows;
  const Index* a_depth;
  Index depth;
  const float* b;
  Index b_row;
  Index b_panel;
  float* c;
  Offsets c_rows;
  Index width;
  const float* column_bias;  // whole vectors
  const float* row_bias;
  const float* addend;
  Bounds bounds;
};

// Finishes rows whose last vector is partial. Without masks that takes branches, which would bloat every tile.
HWY_NOINLINE void store_ragged(const Strip& strip, const float* sums, Index sums_row, Index row, Index rows) {
  for (Index r = 0; r < rows; ++r) {
    const Index start = strip.c_rows[row + r];
    for_each_vector(0, strip.width, [&](Index j, auto lanes) MINICNN_INLINE {
      Vector sum = hn::LoadU(kFloats, sums + r * sums_row + j);
      if (strip.addend != nullptr) sum = hn::Add(sum, lanes.load(strip.addend + start + j));
      lanes.store(clamp(sum, splat(strip.bounds.low), splat(strip.bounds.high)), strip.c + start + j);
    });
  }
}

// The offsets of a tile's rows, with one branch for all of them.
template <int kRows>
HWY_INLINE void row_offsets(const Offsets& rows, Index first, Index* offsets) {
  if (rows.table != nullptr) {
    unrolled<kRows>([&](int r) MINICNN_INLINE { offsets[r] = rows.table[first + r]; });
  } else {
    unrolled<kRows>([&](int r)
                        MINICNN_INLINE { offsets[r] = r == 0 ? first * rows.stride : offsets[r - 1] + rows.stride; });
  }
}

template <int kRows, int kWidth, bool kPerColumn>
HWY_INLINE void tile(const Strip& strip, Index row) {
  Vector sums[kRows * kWidth];
  const auto each = [&](const auto& body) MINICNN_INLINE {
    unrolled<kRows>([&](auto r) MINICNN_INLINE { unrolled<kWidth>([&](auto v) MINICNN_INLINE { body(r, v); }); });
  };
  if (strip.row_bias != nullptr) {
    each([&](int r, int v) MINICNN_INLINE { sums[r * kWidth + v] = splat(strip.row_bias[row + r]); });
  } else {
    each([&](int r, int v)
             MINICNN_INLINE { sums[r * kWidth + v] = hn::LoadU(kFloats, strip.column_bias + v * kLanes); });
  }

  Index rows[kRows];
  row_offsets<kRows>(strip.a_rows, row, rows);
  const float* b = strip.b;
  for (const Index* depth = strip.a_depth; depth != strip.a_depth + strip.depth; ++depth, b += strip.b_row) {
    const float* const a = strip.a + *depth;
    Vector b_row[kWidth];
    unrolled<kWidth>([&](int v) MINICNN_INLINE {
      b_row[v] = hn::LoadU(kFloats, b + v * kLanes / kPanel * strip.b_panel + v * kLanes % kPanel);
    });
    each([&](int r, int v) MINICNN_INLINE {
      const Vector from_a = kPerColumn ? hn::LoadU(kFloats, a + rows[r] + v * kLanes) : splat(a[rows[r]]);
      sums[r * kWidth + v] = hn::MulAdd(from_a, b_row[v], sums[r * kWidth + v]);
    });
  }

  if (!kHasMasks && strip.width < kWidth * kLanes) {
    HWY_ALIGN float spilled[kRows][kWidth * kLanes];
    each([&](int r, int v) MINICNN_INLINE { hn::Store(sums[r * kWidth + v], kFloats, spilled[r] + v * kLanes); });
    return store_ragged(strip, spilled[0], kWidth * kLanes, row, kRows);
  }
  row_offsets<kRows>(strip.c_rows, row, rows);
  const auto each_in_c = [&, last = Partial{strip.width - (kWidth - 1) * kLanes}](const auto& body) MINICNN_INLINE {
    each([&](int r, auto v) MINICNN_INLINE {
      if constexpr (kHasMasks && decltype(v)::value == kWidth - 1) {
        body(sums[r * kWidth + v], last, rows[r] + v * kLanes);
      } else {
        body(sums[r * kWidth + v], Whole{}, rows[r] + v * kLanes);
      }
    });
  };
  if (const float* const addend = strip.addend) {
    each_in_c([&](Vector& sum, auto lanes, Index at) MINICNN_INLINE { sum = hn::Add(sum, lanes.load(addend + at)); });
  }
  clamp_each<kRows * kWidth>(sums, strip.bounds);
  each_in_c([c = strip.c](Vector& sum, auto lanes, Index at) MINICNN_INLINE { lanes.store(sum, c + at); });
}

template <int kRows, int kWidth, bool kPerColumn>
HWY_NOINLINE void tiles(const Strip& strip, Index row, Index end) {
  for (; row < end; row += kRows) tile<kRows, kWidth, kPerColumn>(strip, row);
}

template <bool kPerColumn>
void multiply_strip(const Strip& strip, Index row, Index end) {
  with_constant<kVectorsForOneRow>(divide_up(strip.width, kLanes), [&](auto width) MINICNN_INLINE {
    constexpr int kWidth = decltype(width)::value;
    constexpr int kRows = tile_rows(kWidth);
    // One or two rows left over would leave the FMA units waiting, so they share with the last full tile.
    Index rest = (end - row) % kRows;
    if (rest > 0 && rest <= 2 && end - row > kRows) rest += kRows;
    tiles<kRows, kWidth, kPerColumn>(strip, row, end - rest);
    while (rest > 0) {
      const Index rows = rest > kRows ? rest / 2 : rest;
      with_constant<kRows>(rows, [&](auto count) MINICNN_INLINE {
        tiles<decltype(count)::value, kWidth, kPerColumn>(strip, end - rest, end - rest + rows);
      });
      rest -= rows;
    }
  });
}

// Copies a strip of a row-major B into whole vectors.
void copy_strip(Strip& strip, float* copy) {
  const Index copy_row = round_up(strip.width, kLanes);
  for (Index k = 0; k < strip.depth; ++k) {
    const float* const from = strip.b + k * strip.b_row;
    for_each_vector(0, strip.width, [&](Index j, auto lanes) MINICNN_INLINE {
      hn::Store(lanes.load(from + j), kFloats, copy + k * copy_row + j);
    });
  }
  strip.b = copy;
  strip.b_row = copy_row;
}

// A product cut into jobs for the threads: (batch, blocks of rows, strips of columns).
class Jobs {
 public:
  explicit Jobs(const Gemm& product)
      : g_(product),
        strip_width_(g_.m == 1 ? width_for_one_row() : kVectors * kLanes),
        strips_(divide_up(g_.n, strip_width_)),
        blocks_(g_.m < 2 * kBlockRows ? 1 : divide_up(g_.m, kBlockRows)),
        slice_(divide_up(g_.k, std::max<Index>(divide_up(g_.k, kDeepest), 1))) {}

  Index count() const { return g_.batch * blocks_ * strips_; }
  Index cost() const { return g_.m / blocks_ * std::min(g_.n, strip_width_) * (g_.k + 4) / 4; }

  void run(Index begin, Index end) const {
    Index depth_table[kDeepest];
    Scratch scratch;
    float* const b_copy = g_.b_panel == 0 ? scratch.reserve(slice_ * strip_width_) : nullptr;
    Index k = 0;
    do {  // at least once: with k = 0, C is still the bias
      const Index depth = std::min(slice_, g_.k - k);
      const Index* a_depth = g_.a_depth.table != nullptr ? g_.a_depth.table + k : depth_table;
      for (Index j = 0; g_.a_depth.table == nullptr && j < depth; ++j) depth_table[j] = (k + j) * g_.a_depth.stride;

      Index item = begin / strips_ / blocks_;
      Index block = begin / strips_ % blocks_;
      Index strip = begin % strips_;
      for (Index job = begin; job < end; ++job) {
        run_job(item, block, strip * strip_width_, k, depth, a_depth, b_copy);
        if (++strip == strips_) strip = 0, ++block;
        if (block == blocks_) block = 0, ++item;
      }
      k += depth;
    } while (k < g_.k);
  }

 private:
  // One row spends its time reading B. Every thread gets a strip, so that B is spread over all their caches.
  Index width_for_one_row() const {
    const Index share = g_.k * g_.n < 16 * parallel_threshold() ? g_.n : divide_up(g_.n, free_threads());
    return std::min(round_up(std::max<Index>(share, 1), kPanel), kVectorsForOneRow * kLanes);
  }

  HWY_INLINE void run_job(Index item, Index block, Index column, Index k, Index depth, const Index* a_depth,
                          float* b_copy) const {
    static constexpr float kZeros[kVectorsForOneRow * kLanes] = {};
    const Index b_panel = g_.b_panel != 0 ? g_.b_panel : kPanel;
    Strip strip{.a = g_.a + item * g_.a_batch + (g_.a_per_column ? column : 0),
                .a_rows = g_.a_rows,
                .a_depth = a_depth,
                .depth = depth,
                .b = g_.b + item * g_.b_batch + k * g_.b_row + column / kPanel * b_panel + column % kPanel,
                .b_row = g_.b_row,
                .b_panel = b_panel,
                .c = g_.c + item * g_.c_batch + column,
                .c_rows = g_.c_rows,
                .width = std::min(strip_width_, g_.n - column),
                .column_bias = kZeros,
                .row_bias = nullptr,
                .addend = nullptr,
                .bounds = k + depth == g_.k ? g_.epilogue.bounds : Bounds{}};
    if (k > 0 || g_.accumulate) {
      strip.addend = strip.c;
    } else if (g_.epilogue.addend != nullptr) {
      strip.addend = g_.epilogue.addend + (strip.c - g_.c);
    }

    HWY_ALIGN float bias[kVectorsForOneRow * kLanes];
    if (g_.epilogue.bias != nullptr && k == 0 && g_.bias_per_row) {
      strip.row_bias = g_.epilogue.bias + item * g_.m;
    } else if (g_.epilogue.bias != nullptr && k == 0) {
      const float* const from = g_.epilogue.bias + item * g_.n + column;
      for_each_vector(0, strip.width,
                      [&](Index j, auto lanes) MINICNN_INLINE { hn::Store(lanes.load(from + j), kFloats, bias + j); });
      strip.column_bias = bias;
    }

    // Rows of B that lie far apart fall on few cache sets and evict each other, if they are used again.
    constexpr Index kL1Floats = 8192;
    const bool scattered = depth * g_.b_row > kL1Floats && g_.b_row > strip_width_ && g_.m > 12;
    if (b_copy != nullptr && (scattered || strip.width % kLanes != 0)) copy_strip(strip, b_copy);

    const Index row = block * kBlockRows;
    const Index end = block + 1 == blocks_ ? g_.m : row + kBlockRows;
    g_.a_per_column ? multiply_strip<true>(strip, row, end) : multiply_strip<false>(strip, row, end);
  }

  const Gemm& g_;
  Index strip_width_;
  Index strips_;
  Index blocks_;
  Index slice_;
};

Index vector_lanes() { return kLanes; }

void multiply_matrices(const Gemm& product) {
  const Jobs jobs(product);
  parallel_for(jobs.count(), jobs.cost(), [&](Index begin, Index end) { jobs.run(begin, end); });
}

}  // namespace
}  // namespace minicnn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace minicnn::kernels {

HWY_EXPORT(vector_lanes);
HWY_EXPORT(multiply_matrices);

Index whole_vectors(Index count) { return round_up(count, HWY_DYNAMIC_DISPATCH(vector_lanes)()); }

void multiply(const Gemm& product) { HWY_DYNAMIC_DISPATCH(multiply_matrices)(product); }

void pack_transposed(const float* from, float* packed, Index k, Index n) {
  parallel_for(divide_up(n, kPanel), k * kPanel, [&](Index begin, Index end) {
    for (Index column = begin * kPanel; column < end * kPanel; column += kPanel) {
      const Index width = std::min(kPanel, n - column);
      if (width < kPanel) std::fill_n(packed + column * k, k * kPanel, 0.0F);
      transpose_block(from + column * k, k, packed + column * k, kPanel, width, k);
    }
  });
}

}  // namespace minicnn::kernels
#endif
