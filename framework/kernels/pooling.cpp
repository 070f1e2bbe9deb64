// Chooses the passes for a pooling operation.
#include <minicnn/framework/kernels/pooling.hpp>

#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/kernels/arrays.hpp>
#include <minicnn/framework/kernels/gemm.hpp>
#include <minicnn/framework/kernels/pooling_passes.hpp>

#include <algorithm>

namespace minicnn::kernels {
namespace {

constexpr Index kGroupFloats = 8192;  // planes are taken through two passes in groups of about this size

// Large overlapping windows are cheaper along the rows and then down the columns: kh + kw steps, not kh * kw.
bool is_separable(const Sweep& sweep) {
  const Index two_passes = sweep.rows.input * (sweep.columns.kernel + 2) + sweep.rows.output * (sweep.rows.kernel + 2);
  return two_passes < sweep.rows.output * sweep.taps() && !sweep.rows.adaptive && !sweep.columns.adaptive;
}

Pooling with_planes(Pooling pooling, Index planes) {
  pooling.channels = pooling.depth();
  pooling.images = planes;
  return pooling;
}

// Calls `body(first, along, down)` for groups of planes, with the two halves of a separable pooling.
void for_each_separated(const Pooling& pooling, FunctionRef<void(Index, const Pooling&, const Pooling&)> body) {
  const Index group = std::max<Index>(kGroupFloats / (pooling.sweep.inputs() * pooling.depth()), 1);
  parallel_tasks(divide_up(pooling.planes(), group), [&](Index task) {
    Pooling along = with_planes(pooling, std::min(group, pooling.planes() - task * group));
    Pooling down = along;
    along.sweep.rows = {.input = pooling.sweep.rows.input, .output = pooling.sweep.rows.input};
    down.sweep.columns = {.input = pooling.sweep.columns.output, .output = pooling.sweep.columns.output};
    body(task * group, along, down);
  });
}

// Planes never mix, so a group of them can be turned into the channels of one image, and back. `body(image, from, to,
// first)` pools such a group, which starts at plane `first`.
void through_channels(const Pooling& pooling, const float* from, Index from_cells, float* to, Index to_cells,
                      FunctionRef<void(const Pooling&, const float*, float*, Index)> body) {
  const Index group = std::clamp<Index>(kGroupFloats / pooling.sweep.inputs() / 32 * 32, 32, 128);
  parallel_tasks(divide_up(pooling.planes(), group), [&](Index task) {
    const Index count = std::min(group, pooling.planes() - task * group);
    Scratch from_scratch, to_scratch;
    float* const from_image = from_scratch.reserve(count * from_cells);
    float* const to_image = to_scratch.reserve(count * to_cells);
    transpose(from + task * group * from_cells, from_image, 1, count, from_cells);
    body({1, count, Layout::channels_last, pooling.sweep, pooling.count_padding}, from_image, to_image, task * group);
    transpose(to_image, to + task * group * to_cells, 1, to_cells, count);
  });
}

// Whether two transposes cost less than vectors along rows that are short, or whose cells lie far apart.
// Costs are rough cycles for a vector of planes.
bool channels_pay(const Pooling& pooling) {
  const Sweep& sweep = pooling.sweep;
  if (pooling.depth() != 1 || pooling.planes() < 16 || sweep.is_global()) return false;
  const Index lanes = whole_vectors(1);
  const Index taps = is_separable(sweep) ? sweep.rows.kernel + sweep.columns.kernel + 8 : sweep.taps();
  const Index per_tap = sweep.columns.stride > 2                                 ? lanes
                        : sweep.columns.stride == 2 && sweep.columns.kernel <= 3 ? 1
                                                                                 : 4;
  const Index copies = sweep.columns.pads() ? 6 * sweep.rows.input * whole_vectors(sweep.columns.input) : 0;
  const Index along_rows =
      sweep.rows.output * whole_vectors(sweep.columns.output) * (taps * per_tap + 12) + copies + 80 * lanes;
  const Index per_move = sweep.inputs() > 2048 ? 20 : 7;  // a group of larger planes does not stay in L2
  return per_move * (sweep.inputs() + sweep.outputs()) + sweep.outputs() * (taps + 4) < along_rows;
}

void run_once(PoolingPass pass) {
  const bool is_float = std::holds_alternative<Operands<float>>(pass.operands);
  const Sweep& sweep = pass.pooling.sweep;
  const bool by_planes = pass.pooling.depth() == 1 && !sweep.rows.adaptive && !sweep.columns.adaptive;
  const auto kernel = is_float && sweep.is_global() ? pool_globally : by_planes ? pool_planes : pool_pixels;
  if (kernel(pass)) return;
  pass.reduction = Reduction::exact_max;
  kernel(pass);
}

template <class T>
void run(const Pooling& pooling, Reduction reduction, Operands<T> operands, Argmax* argmax = nullptr) {
  if constexpr (std::is_same_v<T, float>) {
    const Index cells = pooling.sweep.outputs();
    const auto pool_group = [&](const Pooling& image, const float* x, float* y, Index first) {
      Scratch scratch;
      float* const found = argmax != nullptr ? scratch.reserve(image.channels * cells) : nullptr;
      run(image, reduction, Operands<float>{x, y}, reinterpret_cast<Argmax*>(found));
      if (argmax != nullptr)
        transpose(found, reinterpret_cast<float*>(argmax + first * cells), 1, cells, image.channels);
    };
    if (channels_pay(pooling))
      return through_channels(pooling, operands.x, pooling.sweep.inputs(), operands.y, cells, pool_group);
  }
  if (!is_separable(pooling.sweep)) return run_once({pooling, reduction, operands, argmax});
  const Index depth = pooling.depth();
  const Index outputs = pooling.sweep.outputs() * depth;
  // Along the rows first, so that a tie still goes to the first cell in row order.
  for_each_separated(pooling, [&](Index first, const Pooling& along, const Pooling& down) {
    const Index halfway = along.sweep.outputs() * depth;
    Scratch value_scratch, argmax_scratch;
    T* const values = value_scratch.reserve<T>(along.images * halfway);
    Argmax* const inner = argmax != nullptr ? argmax_scratch.reserve<Argmax>(along.images * halfway) : nullptr;
    Argmax* outer = argmax != nullptr ? argmax + first * outputs : nullptr;
    run_once({along, reduction, Operands<T>{operands.x + first * pooling.sweep.inputs() * depth, values}, inner});
    run_once({down, reduction, Operands<T>{values, operands.y + first * outputs}, outer});
    for (Index plane = 0; argmax != nullptr && plane < along.images; ++plane) {
      for (Index pixel = 0; pixel < pooling.sweep.outputs(); ++pixel) {
        for (Index c = 0; c < depth; ++c, ++outer) *outer = inner[plane * halfway + *outer * depth + c];
      }
    }
  });
}

}  // namespace

void max_pool(const Pooling& pooling, AnyOperands operands) {
  std::visit([&](auto typed) { run(pooling, Reduction::quick_max, typed); }, operands);
}

void max_pool(const Pooling& pooling, Operands<float> operands, Argmax* argmax) {
  run(pooling, argmax != nullptr ? Reduction::exact_max : Reduction::quick_max, operands, argmax);
}

void average_pool(const Pooling& pooling, RealOperands operands) {
  std::visit([&](auto typed) { run(pooling, Reduction::average, typed); }, operands);
}

void max_pool_gradient(const Pooling& pooling, const float* dy, const Argmax* argmax, float* dx, bool accumulate) {
  const Index depth = pooling.depth();
  // Comparing a vector with each cell of a small window beats storing its lanes one by one.
  if (depth >= 4 && pooling.sweep.taps() <= 9) return spread_pixels(pooling, dy, argmax, dx, accumulate);
  const Index inputs = pooling.sweep.inputs() * depth;
  const Index outputs = pooling.sweep.outputs() * depth;
  parallel_for(pooling.planes(), inputs, [=](Index begin, Index end) {
    for (Index plane = begin; plane < end; ++plane) {
      float* const to = dx + plane * inputs;
      if (!accumulate) std::fill_n(to, inputs, 0.0F);
      for (Index out = plane * outputs, c = 0; out < (plane + 1) * outputs; ++out) {
        to[argmax[out] * depth + c] += dy[out];
        if (++c == depth) c = 0;
      }
    }
  });
}

void average_pool_gradient(const Pooling& pooling, const float* dy, float* dx) {
  const Index inputs = pooling.sweep.inputs();
  const Index outputs = pooling.sweep.outputs();
  if (pooling.depth() == 1 && pooling.sweep.is_global()) {
    spread_globally(dy, pooling.planes(), inputs, dx);
  } else if (pooling.depth() == 1 && pooling.planes() > 1) {
    through_channels(pooling, dy, outputs, dx, inputs, [](const Pooling& image, const float* from, float* to, Index) {
      average_pool_gradient(image, from, to);
    });
  } else if (is_separable(pooling.sweep)) {
    for_each_separated(pooling, [&](Index first, const Pooling& along, const Pooling& down) {
      Scratch scratch;
      float* const halfway = scratch.reserve(along.images * along.sweep.outputs() * along.channels);
      spread_pixels(down, dy + first * outputs * along.channels, nullptr, halfway, false);
      spread_pixels(along, halfway, nullptr, dx + first * inputs * along.channels, false);
    });
  } else {
    spread_pixels(pooling, dy, nullptr, dx, false);
  }
}

}  // namespace minicnn::kernels
