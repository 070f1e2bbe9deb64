// What the importer's operators work with.
#pragma once

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/models/onnx/detail/flow.hpp>
#include <minicnn/models/onnx/detail/graph.hpp>

#include <span>

namespace minicnn::detail::onnx {

/// A tensor in the graph: computed from the input, or known while importing, or neither if it is left out.
struct Value {
  Stage* stage = nullptr;
  Constant constant = {};

  Value() = default;
  Value(Stage* computed) : stage(computed) {}
  Value(Constant known) : constant(std::move(known)) {}
  Value(RawArray known) : constant(std::make_shared<const RawArray>(std::move(known))) {}

  explicit operator bool() const { return stage != nullptr || constant; }
  const Shape& shape() const { return stage != nullptr ? stage->shape : constant->shape; }
};

/// One node, asked for one of its outputs.
struct Call {
  const Node& node;
  Index opset;
  std::vector<Value> inputs;
  Index output;
  Flow& flow;
  Index& numbers_left;
  const std::map<std::string, Constant>& initializers;

  bool has(Index i) const { return i < std::ssize(inputs) && inputs[i]; }
  bool has(const std::string& name) const { return node.attributes.contains(name); }

  const Value& input(Index i) const {
    if (!has(i)) fail("input {} is missing", i);
    return inputs[i];
  }
  Stage* stage(Index i = 0) const {
    if (input(i).stage == nullptr) fail("expected input {} to depend on the model's input, got a constant", i);
    return inputs[i].stage;
  }
  const RawArray& constant(Index i) const {
    if (!input(i).constant) fail("expected a constant as input {}, got a tensor that depends on the model's input", i);
    return *inputs[i].constant;
  }

  /// Comes before making any constant or weight, so that a small file cannot ask for much memory.
  void spend(const Shape& shape) const {
    numbers_left -= shape.elements();
    if (numbers_left < 0) fail("expected constants in proportion to the file, got {} more", shape);
  }
  template <class T = float>
  xt::xarray<T> numbers(Index i) const {
    spend(constant(i).shape);
    return constant(i).as<T>();
  }

  template <class T>
  T attribute(const std::string& name, std::optional<T> fallback = {}) const {
    if (!has(name) && fallback) return *fallback;
    const T* const value = has(name) ? std::get_if<T>(&node.attributes.at(name)) : nullptr;
    if (value == nullptr) fail("the attribute '{}' {}", name, has(name) ? "has the wrong type" : "is missing");
    return *value;
  }
  Index integer(const std::string& name, Index fallback) const { return attribute<Index>(name, fallback); }
  std::string text(const std::string& name, const char* fallback) const {
    return attribute<std::string>(name, fallback);
  }

  // Many attributes became inputs in later opsets. These take either.
  Integers integers(const std::string& name, Index i, std::optional<Integers> fallback = {}) const {
    if (!has(i)) return attribute(name, std::move(fallback));
    const Labels values = numbers<std::int64_t>(i);
    return {values.data(), values.data() + values.size()};
  }
  float scalar(const std::string& name, Index i, float fallback) const {
    if (!has(i)) return attribute<float>(name, fallback);
    if (constant(i).shape.elements() != 1) fail("expected one number as input {}, got {}", i, constant(i).shape);
    return *numbers(i).data();
  }

  /// Applies a layer to input 0.
  Stage* apply(AnyLayer layer) const { return flow.append(stage(), std::move(layer)); }
};

struct Operator {
  std::string_view name;
  Value (*convert)(const Call& call);
  /// The attributes that it understands, apart by blanks. "mode=a|b" also limits the values.
  std::string_view attributes = {};
  Index most_inputs = 1;
};

std::span<const Operator> layer_operators();
std::span<const Operator> arithmetic_operators();
std::span<const Operator> shape_operators();

/// `axis` counted from the front. It is an error if it is out of range.
Index axis_of(Index axis, Index rank);

/// These add no layer where none is needed, and join with a layer of their kind in front.
Stage* reshape(Flow& flow, Stage* x, const Shape& shape);
Stage* permute(Flow& flow, Stage* x, Integers order);

/// Constants rearranged. It is an error if `shape` is no broadcast of the array's.
RawArray transposed(const Call& call, const RawArray& array, const Integers& order);
RawArray broadcast(const Call& call, const RawArray& array, const Shape& shape);
Shape broadcast_shape(const Shape& a, const Shape& b);

/// `values` as float32, or cut to whole numbers as int64.
RawArray constant_of(const xt::xarray<double>& values, bool floating);

}  // namespace minicnn::detail::onnx
