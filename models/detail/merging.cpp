#include <minicnn/models/detail/merging.hpp>

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/arrays.hpp>

#include <numeric>

namespace minicnn::detail {
namespace {

Shape in_memory(const Shape& shape, Layout layout) {
  return layout == Layout::row_major ? shape : channels_last_order(shape);
}

// Cuts a large tensor into runs that match a run of the small one, or a single number of it, and calls
// `visit(small_at, large_at, length, repeats_one_number)` for each.
template <class Visit>
void for_each_run(const Shape& small, const Shape& large, Index axis, Index small_at, Index large_at,
                  const Visit& visit) {
  const Index small_size = small.elements_from(axis);
  const Index large_size = large.elements_from(axis);
  if (small_size == large_size || small_size == 1)
    return visit(small_at, large_at, large_size, small_size < large_size);
  const Index small_step = small[axis] == 1 ? 0 : small_size / small[axis];
  for (Index i = 0; i < large[axis]; ++i) {
    for_each_run(small, large, axis + 1, small_at + i * small_step, large_at + i * (large_size / large[axis]), visit);
  }
}

// A range of channels is `rows` runs of `width` floats, `stride` apart.
struct ChannelRange {
  ChannelRange(ConstView whole, Index first, Index count) {
    const Index inner = whole.layout() == Layout::row_major ? whole.shape().elements_from(2) : 1;
    stride = whole.shape()[1] * inner;
    rows = whole.size() / stride;
    width = count * inner;
    start = first * inner;
  }

  void copy(const float* from, Index from_stride, float* to, Index to_stride) const {
    parallel_for(rows, width, [&](Index begin, Index end) {
      kernels::pad_rows(from + begin * from_stride, from_stride, to + begin * to_stride, to_stride, end - begin, 0,
                        width, width);
    });
  }

  Index stride, rows, width, start;
};

}  // namespace

ConstView broadcast(ConstView small, const Shape& shape, Scratch& scratch) {
  if (small.shape() == shape) return small;
  const View large(scratch.reserve(shape.elements()), shape, small.layout());
  for_each_run(in_memory(small.shape(), small.layout()), in_memory(shape, small.layout()), 0, 0, 0,
               [&](Index from, Index to, Index length, bool repeats) {
                 repeats ? std::fill_n(&large[to], length, small[from]) : std::copy_n(&small[from], length, &large[to]);
               });
  return large;
}

ConstView sum_to(ConstView large, const Shape& shape, Scratch& scratch) {
  if (large.shape() == shape) return large;
  Scratch sum_scratch;
  auto* const sums = sum_scratch.reserve<double>(shape.elements());
  std::fill_n(sums, shape.elements(), 0.0);
  for_each_run(in_memory(shape, large.layout()), in_memory(large.shape(), large.layout()), 0, 0, 0,
               [&](Index to, Index from, Index length, bool repeats) {
                 const float* const run = &large[from];
                 if (repeats) sums[to] = std::accumulate(run, run + length, sums[to]);
#pragma omp simd
                 for (Index i = 0; i < (repeats ? 0 : length); ++i) sums[to + i] += run[i];
               });
  const View small(scratch.reserve(shape.elements()), shape, large.layout());
  std::transform(sums, sums + shape.elements(), small.begin(), [](double sum) { return static_cast<float>(sum); });
  return small;
}

void put_channels(ConstView part, View whole, Index first) {
  const ChannelRange range(whole, first, part.shape()[1]);
  range.copy(part.data(), range.width, whole.data() + range.start, range.stride);
}

void take_channels(ConstView whole, Index first, View part) {
  const ChannelRange range(whole, first, part.shape()[1]);
  range.copy(whole.data() + range.start, range.stride, part.data(), range.width);
}

}  // namespace minicnn::detail
