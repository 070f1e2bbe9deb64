#include <minicnn/layers/rearranging.hpp>

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/kernels/arrays.hpp>

#include <fmt/ranges.h>

#include <numeric>

namespace minicnn {
namespace {

constexpr std::array<std::string_view, 4> kPadModes = {"constant", "reflect", "replicate", "circular"};

// For row-major memory.
void permute_axes(ConstView x, std::span<const Index> order, View y) {
  const Shape& from = x.shape();
  const Shape& to = y.shape();
  const Index rank = from.rank();
  Index fixed = 0;  // leading axes that stay
  while (fixed < rank && order[fixed] == fixed) ++fixed;
  if (fixed == rank) return copy(x, y);

  // Rotating the other axes, as between (N, C, H, W) and (N, H, W, C), is a transposition of matrices.
  bool rotates = true;
  for (Index i = fixed + 1; i < rank; ++i) rotates &= order[i] == (order[i - 1] + 1 < rank ? order[i - 1] + 1 : fixed);
  if (rotates) {
    const Index matrix = from.elements_from(fixed);
    const Index columns = from.elements_from(order[fixed]);
    return kernels::transpose(x.data(), y.data(), x.size() / matrix, matrix / columns, columns);
  }

  Index moved = rank;  // trailing axes that stay are copied as one row
  while (order[moved - 1] == moved - 1) --moved;
  const Index outer = std::min(moved, rank - 1);
  const Index width = to.elements_from(outer);
  const Index step = from.elements_from(order[rank - 1] + 1);
  const Index height = to[outer - 1];
  const Index row_step = from.elements_from(order[outer - 1] + 1);
  parallel_for(y.size() / (height * width), 2 * height * width, [&](Index begin, Index end) {
    for (Index plane = begin; plane < end; ++plane) {
      const float* source = x.data();
      for (Index axis = outer - 2, rest = plane; axis >= 0; rest /= to[axis--]) {
        source += rest % to[axis] * from.elements_from(order[axis] + 1);
      }
      float* const target = &y[plane * height * width];
      if (step == 1) {
        kernels::pad_rows(source, row_step, target, width, height, 0, width, width);
      } else if (row_step == 1) {
        kernels::transpose_block(source, step, target, width, width, height);
      } else {
        for (Index h = 0; h < height; ++h) {
          for (Index w = 0; w < width; ++w) target[h * width + w] = source[h * row_step + w * step];
        }
      }
    }
  });
}

// The input cell that padding shows at `cell`, or -1 for the constant.
Index padded_source(Index cell, Index size, PadMode mode) {
  if (cell >= 0 && cell < size) return cell;
  if (mode == PadMode::reflect) return cell < 0 ? -cell : 2 * (size - 1) - cell;
  if (mode == PadMode::replicate) return cell < 0 ? 0 : size - 1;
  return mode == PadMode::circular ? (cell % size + size) % size : -1;
}

}  // namespace

Reshape::Reshape(std::vector<Index> sizes) : sizes_(std::move(sizes)) {
  if (std::ssize(sizes_) >= Shape::kMaxRank || std::ranges::count(sizes_, -1) > 1 ||
      std::ranges::any_of(sizes_, [](Index size) { return size < 1 && size != -1; })) {
    fail("Reshape: expected fewer than {} sizes, each above 0 but for one -1, got ({})", Shape::kMaxRank,
         fmt::join(sizes_, ", "));
  }
}

std::string Reshape::describe() const { return fmt::format("Reshape to ({})", fmt::join(sizes_, ", ")); }

Traits Reshape::traits() const {
  return {.needs_input = false, .needs_output = false, .per_sample = true, .sample_rank = 0};
}

Shape Reshape::infer_shape(const Shape& input) const {
  Shape known;
  for (const Index size : sizes_) known.push_back(std::abs(size));
  Shape output{input[0]};
  for (const Index size : sizes_) output.push_back(size == -1 ? input.elements_from(1) / known.elements() : size);
  if (output.elements() != input.elements()) fail("expected a batch of samples that fill that shape, got {}", input);
  return output;
}

void Reshape::compute(ConstView x, View y, Record& /*record*/) const { copy(x.reshaped(y.shape()), y); }

void Reshape::compute_gradients(const Backward& pass, Record& /*record*/) const {
  copy(pass.dy.reshaped(pass.dx.shape()), pass.dx);
}

Permute::Permute(std::vector<Index> order) : order_(std::move(order)), inverse_(order_.size()) {
  std::iota(inverse_.begin(), inverse_.end(), 0);
  if (order_.empty() || std::ssize(order_) > Shape::kMaxRank || !std::ranges::is_permutation(order_, inverse_)) {
    fail("Permute: expected each axis from 0 on once, got ({})", fmt::join(order_, ", "));
  }
  for (Index axis = 0; axis < std::ssize(order_); ++axis) inverse_[order_[axis]] = axis;
}

std::string Permute::describe() const { return fmt::format("Permute ({})", fmt::join(order_, ", ")); }

Traits Permute::traits() const {
  const bool keeps_batch = order_[0] == 0;
  return {.needs_input = false,
          .needs_output = false,
          .per_sample = keeps_batch,
          .sample_rank = keeps_batch ? std::ssize(order_) - 1 : 0};
}

Shape Permute::infer_shape(const Shape& input) const {
  if (input.rank() != std::ssize(order_)) fail("expected {} axes, got {}", order_.size(), input);
  Shape output;
  for (const Index axis : order_) output.push_back(input[axis]);
  return output;
}

void Permute::compute(ConstView x, View y, Record& /*record*/) const { permute_axes(x, order_, y); }

void Permute::compute_gradients(const Backward& pass, Record& /*record*/) const {
  permute_axes(pass.dy, inverse_, pass.dx);
}

Pad::Pad(std::vector<Index> amounts, const PadOptions& options) : amounts_(std::move(amounts)), options_(options) {
  const Index least = options.mode == PadMode::constant ? -Window::kLimit : 0;
  if (amounts_.size() % 2 != 0 || std::ssize(amounts_) >= 2 * Shape::kMaxRank ||
      std::ranges::any_of(amounts_, [&](Index amount) { return amount < least || amount > Window::kLimit; })) {
    fail("Pad: expected a pair of amounts from {} to {} for each axis, got ({})", least, Window::kLimit,
         fmt::join(amounts_, ", "));
  }
}

Pad Pad::from_config(const Config& config) {
  const auto& name = config.get<std::string>("mode");
  const auto* const mode = std::ranges::find(kPadModes, name);
  if (mode == kPadModes.end()) fail("Pad: expected one of the modes {}, got '{}'", fmt::join(kPadModes, ", "), name);
  return Pad(config.get<std::vector<Index>>("amounts"), {.mode = static_cast<PadMode>(mode - kPadModes.begin()),
                                                         .value = static_cast<float>(config.get<double>("value"))});
}

Config Pad::config() const {
  const std::string mode(kPadModes.at(static_cast<std::size_t>(options_.mode)));
  return {"Pad", {{"amounts", amounts_}, {"mode", mode}, {"value", double{options_.value}}}};
}

std::string Pad::describe() const {
  const std::string fill =
      options_.mode == PadMode::constant ? fmt::format("with {}", options_.value) : config().get<std::string>("mode");
  return fmt::format("Pad ({}), {}", fmt::join(amounts_, ", "), fill);
}

Traits Pad::traits() const {
  return {.needs_input = false, .needs_output = false, .layouts = Layouts::matching, .per_sample = true};
}

std::pair<Index, Index> Pad::amounts(Index axis, Index rank) const {
  const Index at = 2 * (rank - 1 - axis);
  return at < std::ssize(amounts_) ? std::pair{amounts_[at], amounts_[at + 1]} : std::pair<Index, Index>{};
}

Shape Pad::infer_shape(const Shape& input) const {
  if (std::ssize(amounts_) / 2 >= input.rank()) {
    fail("expected a batch axis and at least {} more, got {}", amounts_.size() / 2, input);
  }
  Shape output;
  for (Index axis = 0; axis < input.rank(); ++axis) {
    const auto [before, after] = amounts(axis, input.rank());
    if (input[axis] + std::min<Index>(before, 0) + std::min<Index>(after, 0) < 1) {
      fail("expected an input with cells left after the cut, got {}", input);
    }
    if (options_.mode == PadMode::reflect && std::max(before, after) >= input[axis]) {
      fail("expected an input larger than the padding that reflects it, got {}", input);
    }
    output.push_back(input[axis] + before + after);
  }
  return output;
}

// Covers y with calls of `visit(to, from, count)`: runs of y's memory and of x's, or -1 where y is the constant.
// Each sample is visited by one thread, in order.
template <class Visit>
void Pad::for_each_run(ConstView x, ConstView y, const Visit& visit) const {
  const Index rank = x.shape().rank();
  const bool last = y.layout() == Layout::channels_last && rank > 2;
  const Shape from = last ? channels_last_order(x.shape()) : x.shape();
  const Shape to = last ? channels_last_order(y.shape()) : y.shape();
  std::array<Index, Shape::kMaxRank> before{};
  Index deepest = 1;  // the last axis in memory that changes
  for (Index axis = 1; axis < rank; ++axis) {
    before[axis] = amounts(!last ? axis : axis == rank - 1 ? 1 : axis + 1, rank).first;
    if (before[axis] != 0 || from[axis] != to[axis]) deepest = axis;
  }
  const auto walk = [&](const auto& deeper, Index axis, Index target, Index origin) -> void {
    const Index to_step = to.elements_from(axis + 1);
    const Index from_step = from.elements_from(axis + 1);
    for (Index i = 0, cells = 1; i < to[axis]; i += cells) {
      const Index cell = padded_source(i - before[axis], from[axis], options_.mode);
      const bool inside = axis == deepest && cell >= 0 && cell == i - before[axis];
      cells = inside ? std::min(to[axis] - i, from[axis] - cell) : 1;
      if (cell < 0 || axis == deepest) {
        visit(target + i * to_step, cell < 0 ? -1 : origin + cell * from_step, cells * to_step);
      } else {
        deeper(deeper, axis + 1, target + i * to_step, origin + cell * from_step);
      }
    }
  };
  parallel_for(to[0], 2 * to.elements_from(1), [&](Index begin, Index end) {
    for (Index n = begin; n < end; ++n) {
      rank == 1 ? visit(n, n, 1) : walk(walk, 1, n * to.elements_from(1), n * from.elements_from(1));
    }
  });
}

void Pad::compute(ConstView x, View y, Record& /*record*/) const {
  for_each_run(x, y, [&](Index to, Index from, Index count) {
    from < 0 ? std::fill_n(&y[to], count, options_.value) : std::copy_n(&x[from], count, &y[to]);
  });
}

void Pad::compute_gradients(const Backward& pass, Record& /*record*/) const {
  std::ranges::fill(pass.dx, 0.0F);
  for_each_run(pass.dx, pass.dy, [&](Index to, Index from, Index count) {
    if (from >= 0) kernels::add(&pass.dx[from], &pass.dy[to], &pass.dx[from], count);
  });
}

}  // namespace minicnn
