// Writes each layer as the nodes that compute it. Layers are known by their config(), as in model files.
#include <minicnn/framework/data/detail/naming.hpp>
#include <minicnn/layers/layers.hpp>
#include <minicnn/layers/rearranging.hpp>
#include <minicnn/models/detail/architecture.hpp>
#include <minicnn/models/onnx/detail/graph.hpp>
#include <minicnn/models/onnx/onnx.hpp>

#include <set>
#include <unordered_map>

namespace minicnn {
namespace detail::onnx {
namespace {

using Attributes = std::map<std::string, Attribute>;
using Name = std::string;

constexpr Index kExportOpset = 17;  // raised only by a layer that needs a later one

struct Export {
  Graph graph;
  std::set<Name> taken = {"input", "output"};
  std::unordered_map<const void*, Name> parameters;
  std::vector<std::string> problems;

  Name fresh(const Name& wish) {
    Name name = wish;
    while (!taken.insert(name).second) name = fmt::format("{}_{}", wish, taken.size() + name.size());
    return name;
  }
};

// One layer at its place in the model.
struct Site {
  Export& all;
  const Layer& layer;
  std::string position;
  Name x;
  Shape shape;  // of x, with a batch of 1
  Config config = {};

  Name within(const std::string& name) const { return position + (position.empty() || name.empty() ? "" : ".") + name; }
  float number(const char* option) const { return static_cast<float>(config.get<double>(option)); }
  void need_opset(Index opset) const { all.graph.opset = std::max(all.graph.opset, opset); }

  Name node(const std::string& op, std::vector<Name> inputs, Attributes attributes = {}) const {
    Name name = all.fresh(within(op));
    all.graph.nodes.push_back({op, name, std::move(inputs), {name}, std::move(attributes)});
    return name;
  }
  Name constant(RawArray array, const std::string& wish = "constant") const {
    Name name = all.fresh(within(wish));
    all.graph.initializers[name] = std::make_shared<const RawArray>(std::move(array));
    return name;
  }
  Name scalar(float value) const { return constant(RawArray::of(filled({}, value))); }
  Name integers(const Integers& values) const {
    Labels array = uninitialized<std::int64_t>({values.size()});
    std::ranges::copy(values, array.data());
    return constant(RawArray::of_integers(array));
  }
  // Under its name in state(). A tied one is stored once.
  Name parameter(const char* name) const {
    const Parameter& stored = layer.parameter(name);
    Name& known = all.parameters[stored.identity()];
    if (known.empty()) known = constant(RawArray::of(stored.value()), name);
    return known;
  }
  // With axes of 1 added, so that it broadcasts from `axis` of x on.
  Name aligned(const char* name, Index axis) const {
    RawArray array = RawArray::of(layer.parameter(name).value());
    if (array.shape.elements() == 1) array.shape = {};
    while (array.shape.rank() > 0 && axis + array.shape.rank() < shape.rank()) array.shape.push_back(1);
    return constant(std::move(array), name);
  }
  // Sequences have only the second of each pair.
  Integers spatial(Index rows, Index columns) const {
    return shape.rank() == 3 ? Integers{columns} : Integers{rows, columns};
  }
  Integers sides(Index top, Index left, Index bottom, Index right) const {
    return shape.rank() == 3 ? Integers{left, right} : Integers{top, left, bottom, right};
  }
};

Name export_layer(Site site);

Name export_child(const Site& site, Index position, const Name& x, const Shape& shape) {
  const NamedLayer& child = site.layer.children()[position];
  return export_layer({site.all, *child.layer, site.within(child.name), x, shape});
}

Name export_sequential(const Site& site) {
  Name x = site.x;
  Shape shape = site.shape;
  for (Index i = 0; i < std::ssize(site.layer.children()); ++i) {
    x = export_child(site, i, x, shape);
    shape = site.layer.children()[i].layer->output_shape(shape);
  }
  return x;
}

Name export_parallel(const Site& site) {
  std::vector<Name> parts(site.layer.children().size());
  for (Index i = 0; i < std::ssize(parts); ++i) parts[i] = export_child(site, i, site.x, site.shape);
  const auto& merge = site.config.get<std::string>("merge");
  if (merge == "concatenate") return site.node("Concat", parts, {{"axis", Index{1}}});
  for (std::size_t i = 1; i < parts.size(); ++i)
    parts[0] = site.node(merge == "add" ? "Add" : "Mul", {parts[0], parts[i]});
  return parts[0];
}

Attributes sweep_attributes(const Site& site, const Sweep& sweep) {
  const auto& [rows, columns] = sweep;
  Attributes attributes = {{"kernel_shape", site.spatial(rows.kernel, columns.kernel)},
                           {"strides", site.spatial(rows.stride, columns.stride)},
                           {"pads", site.sides(rows.before, columns.before, rows.after, columns.after)}};
  if (rows.dilation > 1 || columns.dilation > 1)
    attributes["dilations"] = site.spatial(rows.dilation, columns.dilation);
  return attributes;
}

Sweep sweep_at(const Site& site) {
  return Window::from_config(site.config).over(site.shape.rank() == 3 ? Shape{1, site.shape[2]} : site.shape);
}

Name export_convolution(const Site& site, const char* op, Attributes attributes) {
  std::vector<Name> inputs{site.x, site.parameter("weight")};
  if (site.config.get<bool>("bias")) inputs.push_back(site.parameter("bias"));
  attributes["group"] = site.config.get<Index>("groups");
  return site.node(op, inputs, attributes);
}

Name export_conv(const Site& site) { return export_convolution(site, "Conv", sweep_attributes(site, sweep_at(site))); }

Name export_conv_transpose(const Site& site) {
  const auto list = [&](const char* option) { return site.config.get<Integers>(option); };
  return export_convolution(site, "ConvTranspose",
                            {{"kernel_shape", list("kernel")},
                             {"strides", list("stride")},
                             {"pads", list("padding")},
                             {"dilations", list("dilation")},
                             {"output_padding", list("output_padding")}});
}

// Runtimes and opsets disagree about the last window in ceil mode, so it is spelt as padding at the end.
Name export_pool(const Site& site) {
  const bool average = site.config.type.starts_with("Avg");
  bool counts_padding = average && site.config.get<bool>("count_include_pad");
  const Sweep given = sweep_at(site);
  Sweep sweep = given;
  bool overhangs = false;
  for (AxisSweep* axis : {&sweep.rows, &sweep.columns}) {
    const Index needed = axis->reach() - axis->before - axis->input;
    overhangs = overhangs || needed > axis->after;
    if (needed > axis->after || axis->after - needed >= axis->stride) axis->after = std::max<Index>(needed, 0);
  }
  const auto too_wide = [&] {  // for ONNX Runtime
    return std::max(sweep.rows.before, sweep.rows.after) >= sweep.rows.kernel ||
           std::max(sweep.columns.before, sweep.columns.after) >= sweep.columns.kernel;
  };
  Name x = site.x;
  if ((counts_padding && overhangs) || ((counts_padding || !average) && too_wide())) {
    // A Pad node adds the cells that count. Only an average's overhang is left to the pooling.
    const Index bottom = average ? std::min(given.rows.after, sweep.rows.after) : sweep.rows.after;
    const Index right = average ? std::min(given.columns.after, sweep.columns.after) : sweep.columns.after;
    const Integers pads = site.shape.rank() == 3
                              ? Integers{0, 0, sweep.columns.before, 0, 0, right}
                              : Integers{0, 0, sweep.rows.before, sweep.columns.before, 0, 0, bottom, right};
    x = site.node("Pad", {x, site.integers(pads), site.scalar(average ? 0 : -std::numeric_limits<float>::infinity())});
    sweep.rows.before = sweep.columns.before = 0;
    sweep.rows.after -= bottom;
    sweep.columns.after -= right;
    counts_padding = false;
  }
  if (too_wide()) fail("ONNX Runtime takes no uncounted padding as wide as the kernel");
  Attributes attributes = sweep_attributes(site, sweep);
  if (average) attributes["count_include_pad"] = Index{counts_padding};
  if (average && attributes.contains("dilations")) site.need_opset(19);
  return site.node(average ? "AveragePool" : "MaxPool", {x}, attributes);
}

bool pools_maximum(const Site& site) { return site.config.type.find("Max") != std::string::npos; }
Name whole_image_pool(const Site& site) {
  return site.node(pools_maximum(site) ? "GlobalMaxPool" : "GlobalAveragePool", {site.x});
}
Name export_global_pool(const Site& site) { return site.node("Flatten", {whole_image_pool(site)}); }

// ONNX has no adaptive pooling. Uneven bins are pooled one by one, first the rows and then the columns.
Name export_adaptive_pool(const Site& site) {
  const auto& size = site.config.get_list("size", 2);
  if (size == Integers{1, 1}) return whole_image_pool(site);
  const auto pool = [&](const Name& x, Integers kernel) {
    return site.node(pools_maximum(site) ? "MaxPool" : "AveragePool", {x},
                     {{"kernel_shape", kernel}, {"strides", kernel}});
  };
  const std::array bins{AxisSweep::in_bins(site.shape[2], size[0]), AxisSweep::in_bins(site.shape[3], size[1])};
  if (std::max(size[0], size[1]) > 256 && (bins[0].adaptive || bins[1].adaptive)) fail("it has over 256 uneven bins");
  Name x = pool(site.x, {bins[0].kernel, bins[1].kernel});
  for (const Index axis : {0, 1}) {
    if (!bins[axis].adaptive) continue;
    std::vector<Name> parts;
    for (Index bin = 0; bin < size[axis]; ++bin) {
      const auto [first, count] = bins[axis].cells(bin);
      const Name cells =
          site.node("Slice", {x, site.integers({first}), site.integers({first + count}), site.integers({axis + 2})});
      parts.push_back(pool(cells, axis == 0 ? Integers{count, 1} : Integers{1, count}));
    }
    x = site.node("Concat", parts, {{"axis", axis + 2}});
  }
  return x;
}

Name export_linear(const Site& site) {
  const bool has_bias = site.config.get<bool>("bias");
  if (site.shape.rank() == 2) {
    std::vector<Name> inputs{site.x, site.parameter("weight")};
    if (has_bias) inputs.push_back(site.parameter("bias"));
    return site.node("Gemm", inputs, {{"transB", Index{1}}});
  }
  const Name product = site.node("MatMul", {site.x, site.node("Transpose", {site.parameter("weight")})});
  return has_bias ? site.node("Add", {product, site.parameter("bias")}) : product;
}

Name export_batch_norm(const Site& site) {
  const auto affine = [&](const char* name, float otherwise) {
    if (site.config.get<bool>("affine")) return site.parameter(name);
    return site.constant(RawArray::of(filled({site.shape[1]}, otherwise)), name);
  };
  return site.node(
      "BatchNormalization",
      {site.x, affine("weight", 1), affine("bias", 0), site.parameter("running_mean"), site.parameter("running_var")},
      {{"epsilon", site.number("epsilon")}, {"momentum", 1 - site.number("momentum")}});
}

Name export_normalize(const Site& site) {
  return site.node("Div", {site.node("Sub", {site.x, site.aligned("mean", 1)}), site.aligned("std", 1)});
}

Name export_scale_shift(const Site& site) {
  const Index axis = site.config.get<Index>("axis");
  return site.node("Add", {site.node("Mul", {site.x, site.aligned("weight", axis)}), site.aligned("bias", axis)});
}

Name export_reshape(const Site& site) {
  const Shape output = site.layer.output_shape(site.shape).with(0, 0);  // 0 keeps the batch's size
  return site.node("Reshape", {site.x, site.integers({output.begin(), output.end()})});
}

Name export_pad(const Site& site) {
  const Pad pad = Pad::from_config(site.config);
  const Index rank = site.shape.rank();
  Integers pads(2 * rank);
  for (Index axis = 0; axis < rank; ++axis) std::tie(pads[axis], pads[rank + axis]) = pad.amounts(axis, rank);
  constexpr std::array kModes = {"constant", "reflect", "edge", "wrap"};  // in the order of PadMode
  if (pad.options().mode == PadMode::circular) site.need_opset(19);
  return site.node("Pad", {site.x, site.integers(pads), site.scalar(pad.options().value)},
                   {{"mode", kModes.at(static_cast<std::size_t>(pad.options().mode))}});
}

Name export_upsample(const Site& site) {
  const auto& scale = site.config.get_list("scale", 2);
  const std::array<float, 4> scales{1, 1, static_cast<float>(scale[0]), static_cast<float>(scale[1])};
  return site.node("Resize", {site.x, "", site.constant(RawArray::of(ConstView(scales.data(), {4})))},
                   {{"mode", "nearest"}, {"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
}

Name export_clip(const Site& site, float low, float high) {
  return site.node("Clip", {site.x, site.scalar(low), site.scalar(high)});
}

Name export_clamp(const Site& site) {
  const Clamp clamp = Clamp::from_config(site.config);
  return export_clip(site, clamp.min(), clamp.max());
}

Name export_gelu(const Site& site) {
  site.need_opset(20);
  return site.node("Gelu", {site.x}, {{"approximate", site.config.get<bool>("approximate") ? "tanh" : "none"}});
}

Name export_hardsigmoid(const Site& site) {
  return site.node("HardSigmoid", {site.x}, {{"alpha", site.number("slope")}, {"beta", site.number("offset")}});
}

Name export_softmax(const Site& site) {
  return site.node(site.config.type, {site.x}, {{"axis", site.config.get<Index>("axis")}});
}
Name export_by_type(const Site& site) { return site.node(site.config.type, {site.x}); }

constexpr std::pair<std::string_view, Name (*)(const Site&)> kExporters[] = {
    {"AdaptiveAvgPool2D", export_adaptive_pool},
    {"AdaptiveMaxPool2D", export_adaptive_pool},
    {"AvgPool1D", export_pool},
    {"AvgPool2D", export_pool},
    {"BatchNorm", export_batch_norm},
    {"Clamp", export_clamp},
    {"Conv1D", export_conv},
    {"Conv2D", export_conv},
    {"ConvTranspose2D", export_conv_transpose},
    {"Dropout", [](const Site& s) { return s.node("Dropout", {s.x, s.scalar(s.number("probability"))}); }},
    {"Flatten", export_by_type},
    {"GELU", export_gelu},
    {"GlobalAvgPool1D", export_global_pool},
    {"GlobalAvgPool2D", export_global_pool},
    {"GlobalMaxPool1D", export_global_pool},
    {"GlobalMaxPool2D", export_global_pool},
    {"Hardsigmoid", export_hardsigmoid},
    {"Hardswish", [](const Site& s) { return s.node("HardSwish", {s.x}); }},
    {"Identity", [](const Site& s) { return s.x; }},
    {"LeakyReLU", [](const Site& s) { return s.node("LeakyRelu", {s.x}, {{"alpha", s.number("negative_slope")}}); }},
    {"Linear", export_linear},
    {"LogSoftmax", export_softmax},
    {"MaxPool1D", export_pool},
    {"MaxPool2D", export_pool},
    {"Normalize", export_normalize},
    {"Pad", export_pad},
    {"Parallel", export_parallel},
    {"Permute", [](const Site& s) { return s.node("Transpose", {s.x}, {{"perm", s.config.get<Integers>("order")}}); }},
    {"ReLU", [](const Site& s) { return s.node("Relu", {s.x}); }},
    {"ReLU6", [](const Site& s) { return export_clip(s, 0, 6); }},
    {"Reshape", export_reshape},
    {"ScaleShift", export_scale_shift},
    {"Sequential", export_sequential},
    {"SiLU", [](const Site& s) { return s.node("Mul", {s.x, s.node("Sigmoid", {s.x})}); }},
    {"Sigmoid", export_by_type},
    {"Softmax", export_softmax},
    {"Tanh", export_by_type},
    {"Upsample2D", export_upsample},
};

Name export_layer(Site site) {
  try {
    site.config = site.layer.config();
    for (const auto& [type, write] : kExporters) {
      if (type == site.config.type) return write(site);
    }
    fail("it has no ONNX form");
  } catch (const Error& error) {
    site.all.problems.push_back(fmt::format("layer {} ({}): {}", site.position, site.layer.describe(), error.what()));
    return site.x;
  }
}

Graph export_graph(const Layer& model, const ModelInfo& info) {
  const Shape input = info.input.with_batch();
  if (model.traits().sample_rank == input.rank() || (info.input.rank() == 0 && model.traits().sample_rank > 0)) {
    fail("expected the shape of one input sample (ModelInfo::input, or the command's --shape), got {}", info.input);
  }
  const Shape output = model.output_shape(input);
  Integers output_sizes(output.begin(), output.end());
  const Shape doubled = model.output_shape(input.with(0, 2));
  for (Index axis = 0; axis < output.rank(); ++axis) {
    if (doubled[axis] != output[axis]) output_sizes[axis] = Port::kFree;
  }
  Integers input_sizes(input.begin(), input.end());
  input_sizes[0] = Port::kFree;

  Export all;
  all.graph = {kExportOpset, {{"input", input_sizes}},       {{"output", output_sizes}}, {},
               {},           {{kInfoEntry, info_text(info)}}};
  const Name last = export_layer({all, model, "", "input", input});
  refuse_all("the model cannot be exported:", all.problems);
  if (last == "input") all.graph.nodes.push_back({"Identity", "Identity", {last}, {}, {}});
  all.graph.nodes.back().outputs = {"output"};
  return std::move(all.graph);
}

}  // namespace
}  // namespace detail::onnx

void export_onnx(const Layer& model, const std::filesystem::path& path, const ModelInfo& info) {
  write_graph(detail::naming(path.string(), [&] { return detail::onnx::export_graph(model, info); }), path);
}

}  // namespace minicnn
