// Element-wise arithmetic: between constants, between branches, and between a branch and a constant.
#include <minicnn/layers/layers.hpp>
#include <minicnn/layers/scaling.hpp>
#include <minicnn/models/layer_types.hpp>
#include <minicnn/models/onnx/detail/call.hpp>

#include <cmath>

namespace minicnn::detail::onnx {
namespace {

RawArray fold_binary(const Call& call) {
  if (call.has("axis")) fail("expected no axis between two constants");
  const Shape shape = broadcast_shape(call.constant(0).shape, call.constant(1).shape);
  auto a = broadcast(call, call.constant(0), shape).as<double>();
  const auto b = broadcast(call, call.constant(1), shape).as<double>();
  const std::string& op = call.node.op;
  std::transform(a.data(), a.data() + a.size(), b.data(), a.data(), [&](double u, double v) {
    return op == "Add" ? u + v : op == "Sub" ? u - v : op == "Mul" ? u * v : u / v;
  });
  return constant_of(a, is_floating(call.constant(0).type));
}

Value fold_unary(const Call& call, double (*function)(double)) {
  auto values = call.numbers<double>(0);
  std::transform(values.data(), values.data() + values.size(), values.data(), function);
  return constant_of(values, is_floating(call.constant(0).type));
}

// A constant that meets a batch, cut down to the axes along which it varies.
struct Operand {
  Tensor values;
  Index axis = 1;

  Shape shape() const { return values.shape(); }
  bool per_channel() const { return shape().rank() == 0 || (shape().rank() == 1 && axis == 1); }
};

Operand operand_of(const Call& call, Index input, const Shape& batch) {
  const RawArray& array = call.constant(input);
  // Up to opset 6 the attribute "axis" says where the constant starts. Otherwise the last axes meet.
  const bool per_channel_slope = call.node.op == "PRelu" && call.opset < 7 && array.shape.rank() == 1;
  const Index start = per_channel_slope  ? 1
                      : call.has("axis") ? axis_of(call.integer("axis", 0), batch.rank())
                                         : batch.rank() - array.shape.rank();
  Index first = batch.rank(), end = 0;
  bool fits = start >= 0 && start + array.shape.rank() <= batch.rank();
  for (Index axis = start; fits && axis < start + array.shape.rank(); ++axis) {
    if (array.shape[axis - start] == 1) continue;
    fits = axis > 0 && array.shape[axis - start] == batch[axis];
    first = std::min(first, axis);
    end = axis + 1;
  }
  if (!fits) fail("expected a constant that fits each sample of {}, got {}", batch, array.shape);
  if (end == 0) return {filled({}, *call.numbers(input).data())};
  const RawArray cut{array.type, std::span(array.shape.begin() + first - start, end - first), array.bytes};
  return {broadcast(call, cut, std::span(batch.begin() + first, end - first)).as(), first};
}

std::vector<float> list_of(ConstView values, Index count) {
  return values.size() == 1 ? std::vector(count, values[0]) : std::vector(values.begin(), values.end());
}

// Of its weight and bias, only the one that the file has is learned. A lone number is a constant.
ScaleShift scale_or_shift(const Operand& operand, const char* name) {
  const bool learned = operand.shape().rank() > 0;
  ScaleShift layer(operand.shape(), {.axis = operand.axis, .learned = learned});
  layer.freeze();
  layer.parameter(name).freeze(false);
  layer.parameter(name).set(operand.values);
  return layer;
}

Stage* negated(Flow& flow, Stage* x) { return flow.append(x, scale_or_shift({filled({}, -1)}, "weight")); }

// Older converters write a bias as an Add behind the layer. It moves into the layer, unless others read that too.
Stage* add_constant(Flow& flow, Stage* x, const Operand& operand) {
  const auto* const weighted = x->readers == 1 ? dynamic_cast<const Weighted*>(&*x->layer) : nullptr;
  const Index output_axis = x->as<Linear>() != nullptr ? x->shape.rank() - 1 : 1;
  const bool one_output = operand.shape().rank() == 0 && x->shape.rank() > 1 && x->shape[output_axis] == 1;
  if (weighted != nullptr && (one_output || (operand.shape().rank() == 1 && operand.axis == output_axis))) {
    if (weighted->has_bias()) {
      add_to(ConstView(operand.values).reshaped(weighted->bias().shape()), weighted->bias().edit());
      return x;
    }
    Config config = weighted->config();
    config.options["bias"] = true;
    const AnyLayer layer = find_layer_type(config.type).make(config, {});
    layer->parameter("weight").set(weighted->weight().value());
    layer->parameter("bias").set(ConstView(operand.values).reshaped({operand.values.size()}));
    return flow.append(x->parent, layer);
  }
  const auto* const scale = x->readers == 1 ? x->as<ScaleShift>() : nullptr;
  if (scale != nullptr && scale->bias().shape() == operand.shape() && scale->options().axis == operand.axis) {
    add_to(operand.values, scale->bias().edit());
    scale->bias().freeze(false);
    return x;
  }
  return flow.append(x, scale_or_shift(operand, "bias"));
}

Stage* divide_by_constant(Flow& flow, Stage* x, Operand operand) {
  if (!operand.per_channel()) {
    for (float& value : View(operand.values)) value = 1 / value;
    return flow.append(x, scale_or_shift(operand, "weight"));
  }
  Tensor mean = filled({}, 0);
  const auto* const centring = x->as<Normalize>();
  if (centring != nullptr &&
      std::ranges::all_of(ConstView(centring->deviation().value()), [](float v) { return v == 1; })) {
    mean = centring->mean().value();
    x = x->parent;
  }
  const auto channels = static_cast<Index>(std::max(mean.size(), operand.values.size()));
  return flow.append(x, Normalize(list_of(mean, channels), list_of(operand.values, channels)));
}

Stage* combine_with_constant(const Call& call) {
  const std::string& op = call.node.op;
  const Index constant = call.input(0).constant ? 0 : 1;
  Stage* const x = call.stage(1 - constant);
  if (constant == 0 && (op == "Div" || call.has("axis"))) fail("expected the constant as the second input");
  Operand operand = operand_of(call, constant, x->shape);
  if (op == "Mul") return call.flow.append(x, scale_or_shift(operand, "weight"));
  if (op == "Div") return divide_by_constant(call.flow, x, operand);
  if (op == "Add") return add_constant(call.flow, x, operand);
  if (constant == 0) return add_constant(call.flow, negated(call.flow, x), operand);
  if (operand.per_channel()) {
    const Index channels = operand.shape().elements();
    return call.apply(Normalize(list_of(operand.values, channels), std::vector(channels, 1.0F)));
  }
  for (float& value : View(operand.values)) value = -value;
  return add_constant(call.flow, x, operand);
}

// Exporters spell SiLU, and Hardswish before opset 14, as x times a gate.
Stage* multiply_branches(Flow& flow, Stage* a, Stage* b) {
  for (const auto& [x, gate] : {std::pair{a, b}, {b, a}}) {
    if (gate->parent != x) continue;
    if (gate->as<Sigmoid>() != nullptr) return flow.append(x, SiLU());
    const auto* const hard = gate->as<Hardsigmoid>();
    if (hard != nullptr && hard->config() == Hardsigmoid().config()) return flow.append(x, Hardswish());
  }
  return flow.merge(Merge::multiply, {a, b});
}

Value binary_node(const Call& call) {
  if (call.input(0).constant && call.input(1).constant) return fold_binary(call);
  if (call.input(0).constant || call.input(1).constant) return combine_with_constant(call);
  const std::string& op = call.node.op;
  if (op == "Div") fail("expected a constant divisor");
  if (op == "Mul") return multiply_branches(call.flow, call.stage(0), call.stage(1));
  return call.flow.merge(Merge::add, {call.stage(0), op == "Sub" ? negated(call.flow, call.stage(1)) : call.stage(1)});
}

Value sum_node(const Call& call) {
  std::vector<Stage*> parts{call.stage(0)};
  for (Index i = 1; i < std::ssize(call.inputs); ++i) parts.push_back(call.stage(i));
  return call.flow.merge(Merge::add, parts);
}

Value negate_node(const Call& call) {
  return call.input(0).constant ? fold_unary(call, [](double v) { return -v; }) : negated(call.flow, call.stage());
}

// max(x, 0) + slope * min(x, 0)
Value prelu_node(const Call& call) {
  const Operand slope = operand_of(call, 1, call.stage()->shape);
  if (slope.shape().rank() == 0) return call.apply(LeakyReLU(*slope.values.data()));
  Stage* const below = call.apply(Clamp(-std::numeric_limits<float>::infinity(), 0));
  return call.flow.merge(Merge::add, {call.flow.append(below, scale_or_shift(slope, "weight")), call.apply(ReLU())});
}

// Layers compute in float32 whatever the file's floating-point type.
Value cast_node(const Call& call) {
  const bool like = call.node.op == "CastLike";
  const ElementType type = !like                    ? element_type(call.attribute<Index>("to"))
                           : call.input(1).constant ? call.constant(1).type
                                                    : ElementType::float32;
  if (call.input(0).constant && call.constant(0).type == type) return call.input(0);
  // That suits a model stored in 16 bits. In any other, such a cast is there to round.
  const auto is_stored_so = [&](const auto& initializer) { return initializer.second->type == type; };
  if (element_size(type) == 2 && (like || std::ranges::none_of(call.initializers, is_stored_so))) {
    fail("expected a cast to 16 bits only in a model whose weights have them");
  }
  if (is_floating(type) && call.input(0).stage != nullptr) return call.stage();
  if (call.input(0).stage != nullptr || (!is_floating(type) && element_size(type) < 4)) {
    fail("expected a cast to floating point, or of a constant to 32 or 64 bits");
  }
  return constant_of(call.numbers<double>(0), is_floating(type));
}

constexpr Operator kArithmeticOperators[] = {
    {"Add", binary_node, "axis broadcast", 2},
    {"Cast", cast_node, "to saturate round_mode"},
    {"CastLike", cast_node, "saturate round_mode", 2},
    {"Ceil", [](const Call& call) { return fold_unary(call, [](double v) { return std::ceil(v); }); }},
    {"Div", binary_node, "axis broadcast", 2},
    {"Floor", [](const Call& call) { return fold_unary(call, [](double v) { return std::floor(v); }); }},
    {"Mul", binary_node, "axis broadcast", 2},
    {"Neg", negate_node},
    {"PRelu", prelu_node, "", 2},
    {"Sqrt", [](const Call& call) { return fold_unary(call, [](double v) { return std::sqrt(v); }); }},
    {"Sub", binary_node, "axis broadcast", 2},
    {"Sum", sum_node, "", std::numeric_limits<Index>::max()},
};

}  // namespace

std::span<const Operator> arithmetic_operators() { return kArithmeticOperators; }

RawArray constant_of(const xt::xarray<double>& values, bool floating) {
  const std::span numbers(values.data(), values.size());
  if (floating) {
    Tensor floats = uninitialized(values.shape());
    std::ranges::transform(numbers, floats.data(), [](double value) { return static_cast<float>(value); });
    return RawArray::of(floats);
  }
  Labels integers = uninitialized<std::int64_t>(values.shape());
  std::ranges::transform(numbers, integers.data(), [](double value) {
    if (!(std::abs(value) <= 0x1p53)) fail("expected integers of at most 2^53 in arithmetic, got {}", value);
    return static_cast<std::int64_t>(value);
  });
  return RawArray::of_integers(integers);
}

}  // namespace minicnn::detail::onnx
