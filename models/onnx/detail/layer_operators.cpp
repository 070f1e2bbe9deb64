// Operators that are layers. ONNX's defaults differ from PyTorch's: a pooling stride is 1, an average leaves padding
// out, BatchNorm's momentum is the share of the old statistics, and Softmax before opset 13 spans all later axes.
#include <minicnn/layers/layers.hpp>
#include <minicnn/layers/rearranging.hpp>
#include <minicnn/models/layer_types.hpp>
#include <minicnn/models/onnx/detail/call.hpp>

#include <cmath>

namespace minicnn::detail::onnx {
namespace {

Index spatial_axes(const Call& call) {
  const Shape& x = call.stage()->shape;
  if (x.rank() != 3 && x.rank() != 4) fail("expected sequences (N, C, L) or images (N, C, H, W), got {}", x);
  return x.rank() - 2;
}

// `sides` numbers per spatial axis, as for an image: a sequence is one row.
Integers per_axis(const Call& call, const char* name, Index fallback, Index sides = 1) {
  const Index count = sides * spatial_axes(call);
  auto values = call.attribute<Integers>(name, Integers(count, fallback));
  if (std::ssize(values) != count) fail("expected {} numbers in '{}', got {}", count, name, values.size());
  if (std::ranges::any_of(values, [](Index value) { return value < 0 || value > Window::kLimit; })) {
    fail("expected numbers from 0 to {} in '{}'", Window::kLimit, name);
  }
  for (Index at = 0; std::ssize(values) < 2 * sides; at += 2) values.insert(values.begin() + at, fallback);
  return values;
}

Extent extent_of(const Call& call, const char* name, Index fallback) {
  const Integers values = per_axis(call, name, fallback);
  return {values[0], values[1]};
}

Window window_of(const Call& call, Extent kernel) {
  const Integers pads = per_axis(call, "pads", 0, 2);
  const std::string rule = call.text("auto_pad", "NOTSET");
  return {.kernel = kernel,
          .stride = extent_of(call, "strides", 1),
          .padding = rule == "SAME_UPPER"   ? same
                     : rule == "SAME_LOWER" ? same_lower
                     : rule == "VALID"      ? Padding()
                                            : Padding(pads[0], pads[1], pads[2], pads[3]),
          .dilation = extent_of(call, "dilations", 1),
          .ceil_mode = call.integer("ceil_mode", 0) != 0};
}

// The 1-D or the 2-D layer of a family such as "MaxPool".
AnyLayer sliding_layer(const Call& call, Config config) {
  config.type += spatial_axes(call) == 1 ? "1D" : "2D";
  return find_layer_type(config.type).make(config, {});
}

void set_from_input(const Call& call, Index input, const Layer& layer, const char* name) {
  const Parameter& parameter = layer.parameter(name);
  const RawArray& array = call.constant(input);
  if (array.shape != parameter.shape()) fail("expected a {} of shape {}, got {}", name, parameter.shape(), array.shape);
  array.convert(parameter.edit().data());
}

// The kernel of a convolution, from its weight. This also answers for the weight's memory.
Extent kernel_of(const Call& call) {
  const Shape& weight = call.constant(1).shape;
  if (weight.rank() != spatial_axes(call) + 2 || weight.elements() == 0) {
    fail("expected a weight of {} axes, got {}", spatial_axes(call) + 2, weight);
  }
  const Extent kernel{weight.rank() == 4 ? weight[2] : 1, weight[-1]};
  if (call.has("kernel_shape") && extent_of(call, "kernel_shape", 1) != kernel) {
    fail("expected the kernel_shape of the weight {}", weight);
  }
  const Index groups = call.integer("group", 1);
  if (groups < 1 || weight[0] % groups != 0) fail("expected groups that divide the weight {}, got {}", weight, groups);
  call.spend(weight);
  return kernel;
}

Value conv_node(const Call& call) {
  Window window = window_of(call, kernel_of(call));
  Stage* x = call.stage();
  // Zeros that a Pad adds in front become the convolution's own padding.
  const Pad* const pad = x->as<Pad>();
  if (pad != nullptr && pad->options().mode == PadMode::constant && pad->options().value == 0 && x->shape.rank() == 4 &&
      pad->amounts(1, 4) == std::pair<Index, Index>{} && window.padding.rule == Padding::Rule::given) {
    const auto [top, bottom] = pad->amounts(2, 4);
    const auto [left, right] = pad->amounts(3, 4);
    if (const Padding own = window.padding; std::min({top, left, bottom, right}) >= 0) {
      window.padding = {own.top + top, own.left + left, own.bottom + bottom, own.right + right};
      x = x->parent;
    }
  }
  const Shape& weight = call.constant(1).shape;
  const Index groups = call.integer("group", 1);
  const AnyLayer conv = sliding_layer(call, window.added_to({"Conv",
                                                             {{"in_channels", weight[1] * groups},
                                                              {"out_channels", weight[0]},
                                                              {"groups", groups},
                                                              {"bias", call.has(2)}}}));
  set_from_input(call, 1, *conv, "weight");
  if (call.has(2)) set_from_input(call, 2, *conv, "bias");
  return call.flow.append(x, conv);
}

Value conv_transpose_node(const Call& call) {
  const Shape x = call.stage()->shape;
  const Shape images = x.rank() == 3 ? Shape{x[0], x[1], 1, x[2]} : x;
  const Window window = window_of(call, kernel_of(call)).checked("ConvTranspose", 1);
  const Shape& weight = call.constant(1).shape;
  const Index groups = call.integer("group", 1);
  Padding padding = window.padding;
  Extent extra = extent_of(call, "output_padding", 0);
  if (call.has("output_shape") || padding.rule != Padding::Rule::given) {
    const Extent wanted = extent_of(call, "output_shape", 1);
    const auto settle = [&](Index size, Index Extent::* axis, Index& before, Index& after) {
      const Index stretched = Shape{size, window.stride.*axis}.elements();
      const Index full = stretched - window.stride.*axis + window.dilation.*axis * (window.kernel.*axis - 1) + 1;
      const Index cut = full + extra.*axis - (call.has("output_shape") ? wanted.*axis : stretched);
      if (cut < 0 && !call.has("output_shape")) fail("expected a kernel as large as the stride with auto_pad");
      extra.*axis -= std::min<Index>(cut, 0);
      before = cut < 0 ? 0 : window.padding == same ? cut / 2 : cut - cut / 2;
      after = std::max<Index>(cut, 0) - before;
    };
    padding = {};
    settle(images[2], &Extent::height, padding.top, padding.bottom);
    settle(images[3], &Extent::width, padding.left, padding.right);
  }
  ConvTranspose2D conv(weight[0], weight[1] * groups,
                       {{}, window.kernel, window.stride, padding, extra, window.dilation, groups, call.has(2)});
  call.constant(1).convert(conv.weight().edit().data());
  if (call.has(2)) set_from_input(call, 2, conv, "bias");
  Stage* const y = call.flow.append(reshape(call.flow, call.stage(), images), conv);
  return x.rank() == 3 ? reshape(call.flow, y, {x[0], y->shape[1], y->shape[3]}) : y;
}

Value pool_node(const Call& call) {
  if (!call.has("kernel_shape")) fail("the attribute 'kernel_shape' is missing");
  const Config config = call.node.op == "MaxPool"
                            ? Config{"MaxPool"}
                            : Config{"AvgPool", {{"count_include_pad", call.integer("count_include_pad", 0) != 0}}};
  return call.apply(sliding_layer(call, window_of(call, extent_of(call, "kernel_shape", 1)).added_to(config)));
}

// Any reduction is global pooling, once the reduced axes come last.
Stage* reduce_axes(const Call& call, const Integers& axes, bool keep, bool maximum) {
  const Shape x = call.stage()->shape;
  Integers order, reduced;
  Shape output;
  Index cells = 1;
  for (Index axis = 0; axis < x.rank(); ++axis) {
    const bool goes = std::ranges::any_of(axes, [&](Index each) { return axis_of(each, x.rank()) == axis; });
    (goes ? reduced : order).push_back(axis);
    if (goes) cells *= x[axis];
    if (!goes || keep) output.push_back(goes ? 1 : x[axis]);
  }
  if (reduced.empty() || reduced[0] == 0) fail("expected the batch axis to stay, got a reduction over it");
  const bool pools_as_it_is = order.size() == 2 && x.rank() <= 4;
  order.insert(order.end(), reduced.begin(), reduced.end());
  Stage* y = permute(call.flow, call.stage(), order);
  if (!pools_as_it_is) y = reshape(call.flow, y, {x[0], x.elements_from(1) / cells, cells});
  const std::string kind = maximum ? "Max" : "Avg";
  const Config config = y->shape.rank() == 3 ? Config{"Global" + kind + "Pool1D"}
                        : keep               ? Config{"Adaptive" + kind + "Pool2D", {{"size", Integers{1, 1}}}}
                                             : Config{"Global" + kind + "Pool2D"};
  return reshape(call.flow, call.flow.append(y, find_layer_type(config.type).make(config, {})), output);
}

Value global_pool_node(const Call& call) {
  Integers axes;
  for (Index axis = 2; axis < call.stage()->shape.rank(); ++axis) axes.push_back(axis);
  return reduce_axes(call, axes, true, call.node.op == "GlobalMaxPool");
}

Value reduce_node(const Call& call) {
  const Integers axes = call.integers("axes", 1, Integers{});
  if (axes.empty() && call.integer("noop_with_empty_axes", 0) != 0) return call.stage();
  return reduce_axes(call, axes, call.integer("keepdims", 1) != 0, call.node.op == "ReduceMax");
}

// Gemm, and MatMul, which is Gemm without attributes.
Value linear_node(const Call& call) {
  const RawArray& matrix = call.constant(1);
  if (matrix.shape.rank() != 2) fail("expected a matrix as the weight, got {}", matrix.shape);
  call.spend(matrix.shape);
  const bool as_stored = call.integer("transB", 0) != 0;
  const Index outputs = matrix.shape[as_stored ? 0 : 1];
  Linear linear(matrix.shape[as_stored ? 1 : 0], outputs, {.bias = call.has(2)});
  const auto fill = [&](const Parameter& parameter, const RawArray& values, float factor) {
    values.convert(parameter.edit().data());
    for (float& value : parameter.edit()) value *= factor;
  };
  const auto alpha = call.attribute<float>("alpha", 1);
  as_stored ? fill(linear.weight(), matrix, alpha) : fill(linear.weight(), transposed(call, matrix, {1, 0}), alpha);
  if (call.has(2))
    fill(linear.bias(), broadcast(call, call.constant(2), {1, outputs}), call.attribute<float>("beta", 1));
  return call.apply(linear);
}

Value batch_norm_node(const Call& call) {
  call.spend(call.constant(1).shape);
  const BatchNorm norm(call.constant(1).shape.elements(), {.epsilon = call.attribute<float>("epsilon", 1e-5F),
                                                           .momentum = 1 - call.attribute<float>("momentum", 0.9F)});
  Index input = 0;
  for (const char* name : {"weight", "bias", "running_mean", "running_var"}) set_from_input(call, ++input, norm, name);
  return call.apply(norm);
}

Value clip_node(const Call& call) {
  constexpr float kUnbounded = std::numeric_limits<float>::infinity();
  const float low = call.scalar("min", 1, -kUnbounded);
  const float high = call.scalar("max", 2, kUnbounded);
  if (low == 0 && high == 6) return call.apply(ReLU6());
  return low == 0 && high == kUnbounded ? call.apply(ReLU()) : call.apply(Clamp(low, high));
}

template <class L>
Value softmax_node(const Call& call) {
  const Shape x = call.stage()->shape;
  const Index axis = axis_of(call.integer("axis", call.opset < 13 ? 1 : -1), x.rank());
  if (call.opset >= 13 || x.elements_from(axis + 1) == 1) return call.apply(L(axis));
  Shape rows = std::span(x.begin(), axis);
  rows.push_back(x.elements_from(axis));
  if (axis == 0) fail("expected the batch axis to stay apart, got a softmax over everything");
  return reshape(call.flow, call.flow.append(reshape(call.flow, call.stage(), rows), L(axis)), x);
}

Value dropout_node(const Call& call) {
  if (call.scalar("training_mode", 2, 0) != 0) fail("expected a model exported for inference, got training_mode");
  return call.apply(Dropout(call.scalar("ratio", 1, 0.5F)));
}

// Resize, and its forerunner Upsample.
Value resize_node(const Call& call) {
  const Shape x = call.stage()->shape;
  expect_images(x);
  const bool early = call.opset < 11;
  const std::string coordinates = call.text("coordinate_transformation_mode", early ? "asymmetric" : "half_pixel");
  const std::string rounding = call.text("nearest_mode", early ? "floor" : "round_prefer_floor");
  if ((coordinates == "asymmetric" || coordinates == "tf_half_pixel_for_nn") != (rounding == "floor")) {
    fail("expected modes that repeat each cell, got {} with {}", coordinates, rounding);
  }
  const auto axes = call.attribute<Integers>("axes", Integers{0, 1, 2, 3});
  const bool by_size = call.has(3) && call.input(3).shape().elements() > 0;
  auto given = call.attribute<std::vector<float>>("scales", std::vector<float>());
  if (given.empty()) {
    const Tensor values = call.numbers(by_size ? 3 : early ? 1 : 2);
    given.assign(values.data(), values.data() + values.size());
  }
  if (given.size() != axes.size()) fail("expected {} scales or sizes, got {}", axes.size(), given.size());
  Integers scale(4, 1);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Index axis = axis_of(axes[i], 4);
    const double factor = by_size ? given[i] / static_cast<double>(x[axis]) : given[i];
    if (factor != std::floor(factor) || factor < 1 || factor > static_cast<double>(axis < 2 ? 1 : Window::kLimit)) {
      fail("expected whole factors, for the height and width alone, got {} for axis {}", factor, axis);
    }
    scale[axis] = static_cast<Index>(factor);
  }
  return call.apply(Upsample2D({scale[2], scale[3]}));
}

template <class L>
Value plain_node(const Call& call) {
  return call.apply(L());
}

Value gelu_node(const Call& call) {
  return call.apply(GELU({.approximate = call.text("approximate", "none") == "tanh"}));
}
Value leaky_relu_node(const Call& call) { return call.apply(LeakyReLU(call.attribute<float>("alpha", 0.01F))); }

Value hard_sigmoid_node(const Call& call) {
  return call.apply(Hardsigmoid(call.attribute<float>("alpha", 0.2F), call.attribute<float>("beta", 0.5F)));
}

#define MINICNN_SLIDING "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides "
constexpr Operator kLayerOperators[] = {
    {"AveragePool", pool_node, MINICNN_SLIDING "ceil_mode count_include_pad"},
    {"BatchNormalization", batch_norm_node, "epsilon momentum is_test=1 spatial=1 training_mode=0", 5},
    {"Clip", clip_node, "min max", 3},
    {"Conv", conv_node, MINICNN_SLIDING "group", 3},
    {"ConvTranspose", conv_transpose_node, MINICNN_SLIDING "group output_padding output_shape", 3},
    {"Dropout", dropout_node, "ratio seed is_test=1", 3},
    {"Gelu", gelu_node, "approximate=none|tanh"},
    {"Gemm", linear_node, "alpha beta broadcast transA=0 transB", 3},
    {"GlobalAveragePool", global_pool_node},
    {"GlobalMaxPool", global_pool_node},
    {"HardSigmoid", hard_sigmoid_node, "alpha beta"},
    {"HardSwish", plain_node<Hardswish>},
    {"LeakyRelu", leaky_relu_node, "alpha"},
    {"LogSoftmax", softmax_node<LogSoftmax>, "axis"},
    {"MatMul", linear_node, "", 2},
    {"MaxPool", pool_node, MINICNN_SLIDING "ceil_mode storage_order"},
    {"ReduceMax", reduce_node, "axes keepdims noop_with_empty_axes", 2},
    {"ReduceMean", reduce_node, "axes keepdims noop_with_empty_axes", 2},
    {"Relu", plain_node<ReLU>},
    {"Resize", resize_node,
     "mode=nearest nearest_mode=floor|round_prefer_floor|round_prefer_ceil keep_aspect_ratio_policy=stretch axes "
     "coordinate_transformation_mode=asymmetric|half_pixel|half_pixel_symmetric|pytorch_half_pixel|tf_half_pixel_for_"
     "nn "
     "antialias=0 cubic_coeff_a exclude_outside extrapolation_value",
     4},
    {"Sigmoid", plain_node<Sigmoid>},
    {"Softmax", softmax_node<Softmax>, "axis"},
    {"Swish", plain_node<SiLU>, "alpha=1"},
    {"Tanh", plain_node<Tanh>},
    {"Upsample", resize_node, "mode=nearest scales", 2},
};
#undef MINICNN_SLIDING

}  // namespace

std::span<const Operator> layer_operators() { return kLayerOperators; }

}  // namespace minicnn::detail::onnx
