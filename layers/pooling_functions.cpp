#include <minicnn/layers/pooling_functions.hpp>

#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/kernels/pooling.hpp>
#include <minicnn/layers/detail/pooling_checks.hpp>

namespace minicnn::detail {
namespace {

kernels::Pooling planes_of(const PoolCall& call, bool count_padding = true) {
  return {call.output.elements() / call.sweep.outputs(), 1, Layout::row_major, call.sweep, count_padding};
}

// Of `count` cells `step` apart, the first that equals `maximum`, or the last NaN if that is NaN.
template <class T>
Index find_maximum(const T* cells, Index count, Index step, T maximum) {
  Index found = 0;
  if (std::isnan(maximum)) {
    for (Index i = 0; i < count; ++i) found = std::isnan(cells[i * step]) ? i : found;
  } else {
    for (Index i = count - 1; i >= 0; --i) found = cells[i * step] == maximum ? i : found;
  }
  return found;
}

// Given the maxima `y` of any type, finds each one's row among the maxima along the rows, and then its column.
template <class T>
void locate_maxima(const kernels::Pooling& pooling, const T* x, const T* y, std::int64_t* indices) {
  const AxisSweep rows = pooling.sweep.rows;
  const AxisSweep columns = pooling.sweep.columns;
  kernels::Pooling along = pooling;
  along.sweep.rows = {.input = rows.input, .output = rows.input};
  Buffer buffer;
  T* const row_maxima = buffer.reserve<T>(pooling.images * along.sweep.outputs());
  kernels::max_pool(along, kernels::Operands<T>{x, row_maxima});
  const Index cost = columns.output * (rows.kernel + columns.kernel);
  parallel_for(pooling.images * rows.output, cost, [=](Index begin, Index end) {
    for (Index line = begin; line < end; ++line) {
      const Index top = line / rows.output * rows.input;
      const AxisSweep::Cells down = rows.cells(line % rows.output);
      for (Index j = 0, out = line * columns.output; j < columns.output; ++j, ++out) {
        const AxisSweep::Cells across = columns.cells(j);
        const T* const candidates = row_maxima + (top + down.first) * columns.output + j;
        const Index row =
            down.first + rows.dilation * find_maximum(candidates, down.count, rows.dilation * columns.output, y[out]);
        const Index first = row * columns.input + across.first;
        indices[out] = first + columns.dilation * find_maximum(x + top * columns.input + first, across.count,
                                                               columns.dilation, y[out]);
      }
    }
  });
}

// Sums down the columns, then along the row, in a type that no window can overflow.
template <class Sum, class T>
void average_integers(const kernels::Pooling& pooling, const T* x, T* y) {
  const AxisSweep rows = pooling.sweep.rows;
  const AxisSweep columns = pooling.sweep.columns;
  const Index padded = std::max(columns.reach(), columns.before + columns.input);
  parallel_for(pooling.images * rows.output, padded * rows.kernel, [&](Index begin, Index end) {
    Scratch sum_scratch, divisor_scratch;
    Sum* const sums = sum_scratch.reserve<Sum>(padded);
    Sum* const divisors = divisor_scratch.reserve<Sum>(columns.output);
    for (Index j = 0; j < columns.output; ++j) divisors[j] = static_cast<Sum>(pooling.divisor(columns, j));
    for (Index line = begin; line < end; ++line) {
      const AxisSweep::Cells down = rows.cells(line % rows.output);
      std::fill_n(sums, padded, Sum{0});
      for (Index r = 0; r < down.count; ++r) {
        const T* const row = x + (line / rows.output * rows.input + down.first + r * rows.dilation) * columns.input;
#pragma omp simd
        for (Index c = 0; c < columns.input; ++c) sums[columns.before + c] += row[c];
      }
      const auto row_divisor = static_cast<Sum>(pooling.divisor(rows, line % rows.output));
      for (Index j = 0; j < columns.output; ++j) {
        Sum sum = 0;
        for (Index tap = 0; tap < columns.kernel; ++tap) sum += sums[j * columns.stride + tap * columns.dilation];
        y[line * columns.output + j] = static_cast<T>(sum / (row_divisor * divisors[j]));
      }
    }
  });
}

}  // namespace

PoolCall::PoolCall(const char* function, const Shape& x, const Window& window, bool with_indices) {
  const Window checked = window.checked(function, window.kernel);
  try {
    if (x.rank() != 3) expect_images(x);
    sweep = checked.over(x);
    expect_real_cells(sweep, x);
    if (with_indices) expect_indexable(x);
    output = swept_shape(x, sweep);
  } catch (const Error& error) {
    fail("{}: {}", function, error.what());
  }
}

template <class T>
void PoolCall::max(const T* x, T* y, std::int64_t* indices) const {
  const kernels::Pooling pooling = planes_of(*this);
  if constexpr (std::same_as<T, float>) {
    if (indices != nullptr) {
      Buffer narrow;
      kernels::max_pool(pooling, {x, y}, narrow.reserve<kernels::Argmax>(output.elements()));
      parallel_for(output.elements(), 1, [&](Index begin, Index end) {
        std::copy_n(narrow.data<kernels::Argmax>() + begin, end - begin, indices + begin);
      });
      return;
    }
  }
  kernels::max_pool(pooling, kernels::Operands<T>{x, y});
  if (indices != nullptr) locate_maxima(pooling, x, y, indices);
}

template <class T>
void PoolCall::average(const T* x, T* y, bool count_include_pad) const {
  const kernels::Pooling pooling = planes_of(*this, count_include_pad);
  __extension__ using Wide = __int128;
  if constexpr (std::floating_point<T>) {
    kernels::average_pool(pooling, kernels::Operands<T>{x, y});
  } else if constexpr (sizeof(T) > 4) {
    average_integers<Wide>(pooling, x, y);
  } else {
    sweep.taps() < (1 << 30) ? average_integers<std::int64_t>(pooling, x, y) : average_integers<Wide>(pooling, x, y);
  }
}

#define MINICNN_POOL_TYPE(T)                                                         \
  template void PoolCall::max(const T*, std::add_pointer_t<T>, std::int64_t*) const; \
  template void PoolCall::average(const T*, std::add_pointer_t<T>, bool) const
MINICNN_POOL_TYPE(float);
MINICNN_POOL_TYPE(double);
MINICNN_POOL_TYPE(std::int8_t);
MINICNN_POOL_TYPE(std::uint8_t);
MINICNN_POOL_TYPE(std::int16_t);
MINICNN_POOL_TYPE(std::uint16_t);
MINICNN_POOL_TYPE(std::int32_t);
MINICNN_POOL_TYPE(std::uint32_t);
MINICNN_POOL_TYPE(std::int64_t);
MINICNN_POOL_TYPE(std::uint64_t);

}  // namespace minicnn::detail
