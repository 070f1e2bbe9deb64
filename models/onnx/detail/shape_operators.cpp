// Operators that move numbers. On constants they are carried out at once, which resolves the chains of Shape, Gather
// and Concat with which exporters compute sizes.
#include <minicnn/layers/flatten.hpp>
#include <minicnn/layers/rearranging.hpp>
#include <minicnn/models/onnx/detail/call.hpp>

#include <fmt/ranges.h>

#include <numeric>

namespace minicnn::detail::onnx {
namespace {

Integers all_axes(Index rank) {
  Integers axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// Element (i, j, ...) of the result is element offset(0, i) + offset(1, j) + ... of the array.
RawArray gather_elements(const Call& call, const RawArray& array, const Shape& shape,
                         FunctionRef<Index(Index axis, Index cell)> offset) {
  call.spend(shape);
  const Index size = element_size(array.type);
  RawArray result{array.type, shape, std::vector<std::uint8_t>(shape.elements() * size)};
  for (Index i = 0; i < shape.elements(); ++i) {
    Index from = 0;
    for (Index axis = shape.rank() - 1, rest = i; axis >= 0; rest /= shape[axis--])
      from += offset(axis, rest % shape[axis]);
    std::copy_n(&array.bytes[from * size], size, &result.bytes[i * size]);
  }
  return result;
}

Value with_shape(const Call& call, const Shape& shape) {
  if (shape.elements() != call.input(0).shape().elements()) fail("{} does not fill {}", call.input(0).shape(), shape);
  if (call.input(0).stage != nullptr) return reshape(call.flow, call.stage(), shape);
  call.spend(shape);
  return RawArray{call.constant(0).type, shape, call.constant(0).bytes};
}

Value reshape_node(const Call& call) {
  const Shape& input = call.input(0).shape();
  Integers sizes = call.integers("shape", 1);
  Shape known;
  for (Index axis = 0; axis < std::ssize(sizes); ++axis) {
    if (sizes[axis] == 0 && call.integer("allowzero", 0) == 0) sizes[axis] = input[axis];
    known.push_back(sizes[axis] == -1 ? 1 : sizes[axis]);
  }
  const auto free = std::ranges::find(sizes, -1);
  if (free != sizes.end() && known.elements() > 0) *free = input.elements() / known.elements();
  return with_shape(call, sizes);
}

Value flatten_node(const Call& call) {
  const Shape& input = call.input(0).shape();
  const Index given = call.integer("axis", 1);
  const Index axis = given == input.rank() ? given : axis_of(given, input.rank());
  return with_shape(call, {Shape(std::span(input.begin(), axis)).elements(), input.elements_from(axis)});
}

Value squeeze_node(const Call& call) {
  const Shape& input = call.input(0).shape();
  Integers axes = call.integers("axes", 1, Integers{});
  for (Index& axis : axes) axis = axis_of(axis, input.rank());
  Shape shape;
  for (Index axis = 0; axis < input.rank(); ++axis) {
    if (axes.empty() ? input[axis] != 1 : std::ranges::count(axes, axis) == 0) shape.push_back(input[axis]);
  }
  return with_shape(call, shape);
}

Value unsqueeze_node(const Call& call) {
  const Shape& input = call.input(0).shape();
  Integers axes = call.integers("axes", 1);
  const Index rank = input.rank() + std::ssize(axes);
  for (Index& axis : axes) axis = axis_of(axis, rank);
  Shape shape;
  for (Index axis = 0, next = 0; axis < rank; ++axis)
    shape.push_back(std::ranges::count(axes, axis) > 0 ? 1 : input[next++]);
  return with_shape(call, shape);
}

Value transpose_node(const Call& call) {
  const Integers axes = all_axes(call.input(0).shape().rank());
  const auto order = call.attribute<Integers>("perm", Integers(axes.rbegin(), axes.rend()));
  if (!std::ranges::is_permutation(order, axes)) fail("expected each axis once, got ({})", fmt::join(order, ", "));
  if (call.input(0).stage != nullptr) return permute(call.flow, call.stage(), order);
  return transposed(call, call.constant(0), order);
}

Value depth_to_space_node(const Call& call) {
  const Shape x = call.stage()->shape;
  const auto block = call.attribute<Index>("blocksize");
  expect_images(x);
  if (block < 1 || block > x[1] || x[1] % block != 0 || x[1] / block % block != 0) {
    fail("expected channels that fill blocks of {}, got {}", block, x);
  }
  const Index channels = x[1] / block / block;
  const bool depth_first = call.text("mode", "DCR") == "DCR";
  Stage* y = reshape(call.flow, call.stage(),
                     {x[0], depth_first ? block : channels, block, depth_first ? channels : block, x[2], x[3]});
  y = permute(call.flow, y, depth_first ? Integers{0, 3, 4, 1, 5, 2} : Integers{0, 1, 4, 2, 5, 3});
  return reshape(call.flow, y, {x[0], channels, x[2] * block, x[3] * block});
}

// `before` and `after` have an amount for every axis.
Stage* pad_axes(const Call& call, const Integers& before, const Integers& after, const PadOptions& options = {}) {
  if (before[0] != 0 || after[0] != 0) fail("expected the batch axis to stay, got a change of its size");
  Integers amounts;
  for (Index axis = std::ssize(before) - 1; axis > 0; --axis)
    amounts.insert(amounts.end(), {before[axis], after[axis]});
  while (!amounts.empty() && amounts.back() == 0 && amounts.end()[-2] == 0) amounts.resize(amounts.size() - 2);
  return amounts.empty() ? call.stage() : call.apply(Pad(amounts, options));
}

Value pad_node(const Call& call) {
  const Index rank = call.stage()->shape.rank();
  const Integers pads = call.integers("pads", 1);
  const Integers axes = call.integers("axes", 3, all_axes(rank));
  if (pads.size() != 2 * axes.size()) fail("expected {} pads, got {}", 2 * axes.size(), pads.size());
  Integers before(rank), after(rank);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    before[axis_of(axes[i], rank)] = pads[i];
    after[axis_of(axes[i], rank)] = pads[axes.size() + i];
  }
  const std::string name = call.text("mode", "constant");
  const PadMode mode = name == "reflect" ? PadMode::reflect
                       : name == "edge"  ? PadMode::replicate
                       : name == "wrap"  ? PadMode::circular
                                         : PadMode::constant;
  return pad_axes(call, before, after, {.mode = mode, .value = call.scalar("value", 2, 0)});
}

// Along each axis, `shape` cells from `first` on, `steps` apart.
Value cut_out(const Call& call, const Integers& first, const Integers& steps, const Shape& shape) {
  const Shape& input = call.input(0).shape();
  if (call.input(0).constant) {
    return gather_elements(call, call.constant(0), shape, [&](Index axis, Index cell) {
      return (first[axis] + cell * steps[axis]) * input.elements_from(axis + 1);
    });
  }
  Integers before, after;
  for (Index axis = 0; axis < input.rank(); ++axis) {
    if (steps[axis] != 1 && shape[axis] > 1) fail("expected steps of 1, got {}", steps[axis]);
    before.push_back(-first[axis]);
    after.push_back(first[axis] + shape[axis] - input[axis]);
  }
  return pad_axes(call, before, after);
}

Value slice_node(const Call& call) {
  Shape shape = call.input(0).shape();
  const Integers starts = call.integers("starts", 1);
  const Integers ends = call.integers("ends", 2);
  const Integers axes = call.integers("axes", 3, all_axes(std::ssize(starts)));
  const Integers given_steps = call.integers("steps", 4, Integers(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() || given_steps.size() != starts.size()) {
    fail("expected as many starts, ends, axes and steps");
  }
  Integers first(shape.rank()), steps(shape.rank(), 1);
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const Index axis = axis_of(axes[i], shape.rank());
    const Index size = call.input(0).shape()[axis];
    const Index step = steps[axis] = std::clamp(given_steps[i], -Shape::kMaxElements, Shape::kMaxElements);
    if (step == 0) fail("expected a step other than 0");
    const auto place = [&](Index at, Index least) {
      return std::min(std::max(at < 0 ? at + size : at, least), step > 0 ? size : size - 1);
    };
    first[axis] = place(starts[i], 0);
    const Index span = step > 0 ? place(ends[i], 0) - first[axis] : first[axis] - place(ends[i], -1);
    shape = shape.with(axis, divide_up(std::max<Index>(span, 0), std::abs(step)));
  }
  return cut_out(call, first, steps, shape);
}

Value split_node(const Call& call) {
  const Shape& input = call.input(0).shape();
  const Index axis = axis_of(call.integer("axis", 0), input.rank());
  const auto parts = std::ssize(call.node.outputs);
  Integers even(parts, divide_up(input[axis], parts));
  even.back() = input[axis] - (parts - 1) * even.back();
  const Integers sizes = call.integers("split", 1, even);
  if (std::ssize(sizes) != parts ||
      std::ranges::any_of(sizes, [&](Index size) { return size < 0 || size > input[axis]; }) ||
      std::accumulate(sizes.begin(), sizes.end(), Index{0}) != input[axis]) {
    fail("expected {} parts that fill axis {} of {}", parts, axis, input);
  }
  Integers first(input.rank());
  first[axis] = std::accumulate(sizes.begin(), sizes.begin() + call.output, Index{0});
  return cut_out(call, first, Integers(input.rank(), 1), input.with(axis, sizes[call.output]));
}

Value gather_node(const Call& call) {
  const RawArray& array = call.constant(0);
  const Index along = axis_of(call.integer("axis", 0), array.shape.rank());
  const Integers cells = call.integers("indices", 1);
  RawArray result =
      gather_elements(call, array, array.shape.with(along, std::ssize(cells)), [&](Index axis, Index cell) {
        return (axis == along ? axis_of(cells[cell], array.shape[along]) : cell) * array.shape.elements_from(axis + 1);
      });
  result.shape = std::span(array.shape.begin(), along);
  for (const Index size : call.constant(1).shape) result.shape.push_back(size);
  for (Index axis = along + 1; axis < array.shape.rank(); ++axis) result.shape.push_back(array.shape[axis]);
  return result;
}

RawArray concatenate_constants(const Call& call, Index axis) {
  RawArray result{call.constant(0).type, call.constant(0).shape.with(axis, 0)};
  for (Index i = 0; i < std::ssize(call.inputs); ++i) {
    const RawArray& part = call.constant(i);
    if (part.type != result.type || part.shape.with(axis, 0) != result.shape.with(axis, 0)) {
      fail("expected tensors of one type that differ only along axis {}, got {} and {}", axis, result.shape,
           part.shape);
    }
    result.shape = result.shape.with(axis, result.shape[axis] + part.shape[axis]);
  }
  call.spend(result.shape);
  for (Index block = 0; std::ssize(result.bytes) < result.byte_count(); ++block) {
    for (const Value& part : call.inputs) {
      const Index size = part.shape().elements_from(axis) * element_size(result.type);
      const auto first = part.constant->bytes.begin() + block * size;
      result.bytes.insert(result.bytes.end(), first, first + size);
    }
  }
  return result;
}

Value concat_node(const Call& call) {
  const Index rank = call.input(0).shape().rank();
  const Index axis = axis_of(call.attribute<Index>("axis"), rank);
  if (call.input(0).constant) return concatenate_constants(call, axis);
  if (axis == 0) fail("expected the batch axis to stay, got a concatenation along it");
  // Parallel joins along axis 1, so any other axis is moved there and back.
  Integers there = all_axes(rank), back = there;
  std::rotate(there.begin() + 1, there.begin() + axis, there.begin() + axis + 1);
  std::rotate(back.begin() + 1, back.begin() + 2, back.begin() + axis + 1);
  std::vector<Stage*> parts(call.inputs.size());
  for (Index i = 0; i < std::ssize(parts); ++i) parts[i] = permute(call.flow, call.stage(i), there);
  return permute(call.flow, call.flow.merge(Merge::concatenate, parts), back);
}

RawArray integer_constant(const Integers& values, const Shape& shape) {
  Labels array = uninitialized<std::int64_t>(shape);
  std::ranges::copy(values, array.data());
  return RawArray::of_integers(array);
}

Value shape_node(const Call& call) {
  const Shape& shape = call.input(0).shape();
  const auto place = [&](Index at) { return std::clamp<Index>(at < 0 ? at + shape.rank() : at, 0, shape.rank()); };
  const Index start = place(call.integer("start", 0));
  const Index end = std::max(start, place(call.integer("end", shape.rank())));
  return integer_constant({shape.begin() + start, shape.begin() + end}, {end - start});
}

Value constant_node(const Call& call) {
  if (call.has("value_int")) return integer_constant({call.integer("value_int", 0)}, {});
  if (call.has("value_float")) return RawArray::of(filled({}, call.attribute<float>("value_float")));
  if (call.has("value_ints")) {
    const auto values = call.attribute<Integers>("value_ints");
    return integer_constant(values, {values.size()});
  }
  if (!call.has("value_floats")) return call.attribute<Constant>("value");
  const auto values = call.attribute<std::vector<float>>("value_floats");
  return RawArray::of(ConstView(values.data(), {values.size()}));
}

Value constant_of_shape_node(const Call& call) {
  RawArray value = call.has("value") ? *call.attribute<Constant>("value") : RawArray::of(filled({}, 0));
  value.shape = {};
  value.expect_whole();
  return broadcast(call, value, call.integers("shape", 0));
}

Value expand_node(const Call& call) {
  return broadcast(call, call.constant(0), broadcast_shape(call.constant(0).shape, call.integers("shape", 1)));
}

constexpr Index kAnyNumber = std::numeric_limits<Index>::max();
constexpr Operator kShapeOperators[] = {
    {"Concat", concat_node, "axis", kAnyNumber},
    {"Constant", constant_node, "value value_float value_floats value_int value_ints", 0},
    {"ConstantOfShape", constant_of_shape_node, "value"},
    {"DepthToSpace", depth_to_space_node, "blocksize mode=DCR|CRD"},
    {"Expand", expand_node, "", 2},
    {"Flatten", flatten_node, "axis"},
    {"Gather", gather_node, "axis", 2},
    {"Identity", [](const Call& call) { return call.input(0); }},
    {"Pad", pad_node, "mode=constant|reflect|edge|wrap pads value", 4},
    {"Reshape", reshape_node, "allowzero", 2},
    {"Shape", shape_node, "start end"},
    {"Slice", slice_node, "starts ends axes", 5},
    {"Split", split_node, "axis split num_outputs", 2},
    {"Squeeze", squeeze_node, "axes", 2},
    {"Transpose", transpose_node, "perm"},
    {"Unsqueeze", unsqueeze_node, "axes", 2},
};

}  // namespace

std::span<const Operator> shape_operators() { return kShapeOperators; }

Index axis_of(Index axis, Index rank) {
  if (axis < -rank || axis >= rank) fail("expected an axis or index from {} to {}, got {}", -rank, rank - 1, axis);
  return axis < 0 ? axis + rank : axis;
}

Stage* reshape(Flow& flow, Stage* x, const Shape& shape) {
  if (shape.rank() == 0 || shape[0] != x->shape[0])
    fail("expected the batch axis to stay, got {} to {}", x->shape, shape);
  if (x->as<Reshape>() != nullptr || x->as<Flatten>() != nullptr) x = x->parent;
  if (shape == x->shape) return x;
  if (shape.rank() == 2 && x->shape.rank() > 2) return flow.append(x, Flatten());
  return flow.append(x, Reshape(Integers(shape.begin() + 1, shape.end())));
}

Stage* permute(Flow& flow, Stage* x, Integers order) {
  if (std::ssize(order) != x->shape.rank()) fail("expected {} axes, got {}", order.size(), x->shape);
  if (order[0] != 0) fail("expected the batch axis to stay first, got the order ({})", fmt::join(order, ", "));
  if (std::ranges::is_sorted(order)) return x;
  if (const auto* const earlier = x->as<Permute>()) {
    for (Index& axis : order) axis = earlier->order()[axis];
    x = x->parent;
  }
  return std::ranges::is_sorted(order) ? x : flow.append(x, Permute(order));
}

RawArray transposed(const Call& call, const RawArray& array, const Integers& order) {
  Shape shape;
  for (const Index axis : order) shape.push_back(array.shape[axis]);
  return gather_elements(call, array, shape,
                         [&](Index axis, Index cell) { return cell * array.shape.elements_from(order[axis] + 1); });
}

Shape broadcast_shape(const Shape& a, const Shape& b) {
  Shape shape;
  for (Index axis = -std::max(a.rank(), b.rank()); axis < 0; ++axis) {
    const Index left = -axis <= a.rank() ? a[axis] : 1;
    const Index right = -axis <= b.rank() ? b[axis] : 1;
    if (left != right && left != 1 && right != 1) fail("expected shapes that broadcast, got {} and {}", a, b);
    shape.push_back(left == 1 ? right : left);
  }
  return shape;
}

RawArray broadcast(const Call& call, const RawArray& array, const Shape& shape) {
  if (broadcast_shape(array.shape, shape) != shape) fail("expected a tensor that fits {}, got {}", shape, array.shape);
  return gather_elements(call, array, shape, [&](Index axis, Index cell) {
    const Index own = axis - (shape.rank() - array.shape.rank());
    return own < 0 || array.shape[own] == 1 ? 0 : cell * array.shape.elements_from(own + 1);
  });
}

}  // namespace minicnn::detail::onnx
