// Checks a graph, and takes its nodes through the operators in order.
#include <minicnn/framework/data/detail/naming.hpp>
#include <minicnn/models/detail/architecture.hpp>
#include <minicnn/models/onnx/detail/call.hpp>
#include <minicnn/models/onnx/onnx.hpp>

#include <cstring>
#include <unordered_map>

namespace minicnn {
namespace detail::onnx {
namespace {

constexpr Index kOldestOpset = 1;
constexpr Index kNewestOpset = 26;

using Readers = std::unordered_map<std::string, Index>;

const Operator* find_operator(const std::string& name) {
  for (const auto table : {layer_operators(), arithmetic_operators(), shape_operators()}) {
    if (const auto found = std::ranges::find(table, name, &Operator::name); found != table.end()) return &*found;
  }
  return nullptr;
}

std::string node_title(const Node& node) {
  return fmt::format("node '{}' ({})", node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name,
                     node.op);
}

// Drops what the output does not depend on, and counts who reads each tensor's values.
Readers prune(Graph& graph) {
  Readers readers{{graph.outputs[0].name, 1}};
  std::vector<Node> needed;
  for (; !graph.nodes.empty(); graph.nodes.pop_back()) {
    Node& node = graph.nodes.back();
    if (std::ranges::none_of(node.outputs, [&](const std::string& name) { return readers.contains(name); })) continue;
    for (const std::string& name : node.inputs) {
      if (!name.empty()) readers[name] += node.op == "Shape" ? 0 : 1;
    }
    needed.push_back(std::move(node));
  }
  graph.nodes.assign(std::make_move_iterator(needed.rbegin()), std::make_move_iterator(needed.rend()));
  std::erase_if(graph.initializers, [&](const auto& initializer) { return !readers.contains(initializer.first); });
  return readers;
}

// Empty if an operator with the attributes `understood` takes this one.
std::string attribute_problem(std::string_view understood, const std::string& name, const Attribute& value) {
  const std::string list = fmt::format(" {} ", understood);
  const bool is_word = !name.empty() && name.find_first_of(" =|") == std::string::npos;
  if (is_word && list.find(fmt::format(" {} ", name)) != std::string::npos) return {};
  const std::size_t at = is_word ? list.find(fmt::format(" {}=", name)) : std::string::npos;
  if (at == std::string::npos) return fmt::format("the attribute '{}' is not supported", name);
  const std::size_t start = at + name.size() + 2;
  const std::string choices = list.substr(start, list.find(' ', start) - start);
  std::string text = "of another type";
  if (const auto* const word = std::get_if<std::string>(&value)) text = *word;
  if (const auto* const integer = std::get_if<Index>(&value)) text = fmt::to_string(*integer);
  if (const auto* const number = std::get_if<float>(&value)) text = fmt::to_string(*number);
  const bool listed = fmt::format("|{}|", choices).find(fmt::format("|{}|", text)) != std::string::npos;
  if (listed && text.find('|') == std::string::npos) return {};
  return fmt::format("{} = {} is not supported, only {}", name, text, choices);
}

// All that is wrong with a node whatever its inputs.
std::vector<std::string> node_problems(const Node& node, const Readers& readers) {
  const Operator* const op = find_operator(node.op);
  if (op == nullptr) return {"the operator is not supported"};
  std::vector<std::string> problems;
  problems.reserve(node.attributes.size());
  for (const auto& [name, value] : node.attributes) problems.push_back(attribute_problem(op->attributes, name, value));
  std::erase(problems, "");
  if (std::ssize(node.inputs) > op->most_inputs) problems.emplace_back("it has too many inputs");
  for (std::size_t i = 1; i < node.outputs.size() && node.op != "Split"; ++i) {
    if (readers.contains(node.outputs[i])) problems.push_back(fmt::format("its output {} is not supported", i));
  }
  return problems;
}

Index numbers_allowed(const Graph& graph) {
  Index stored = 0;
  for (const auto& [name, array] : graph.initializers) stored += array->shape.elements();
  for (const Node& node : graph.nodes) {
    for (const auto& [name, value] : node.attributes) {
      if (const auto* const array = std::get_if<Constant>(&value)) stored += (*array)->shape.elements();
    }
  }
  return (Index{1} << 22) + 16 * stored;
}

// Goes on past a node that fails, so that one error can list them all. What depends on such a node has no value.
Sequential build_layers(const Graph& graph, const Readers& readers, const Shape& input) {
  Flow flow(input);
  Index numbers_left = numbers_allowed(graph);
  std::unordered_map<std::string, Value> values(graph.initializers.begin(), graph.initializers.end());
  values[graph.inputs[0].name] = flow.input();
  std::vector<std::string> problems;
  for (const Node& node : graph.nodes) {
    std::vector<std::string> own = node_problems(node, readers);
    Call call{node, graph.opset, {}, 0, flow, numbers_left, graph.initializers};
    bool ready = true;
    for (const std::string& name : node.inputs) {
      if (!name.empty() && !values.contains(name)) own.push_back(fmt::format("nothing before it makes '{}'", name));
      call.inputs.push_back(name.empty() ? Value() : values[name]);
      ready = ready && (name.empty() || call.inputs.back());
    }
    for (; call.output < std::ssize(node.outputs); ++call.output) {
      const std::string& name = node.outputs[call.output];
      if (!readers.contains(name)) continue;
      if (values.contains(name)) own.push_back(fmt::format("'{}' is made twice", name));
      Value& value = values[name];
      try {
        if (ready && own.empty()) value = find_operator(node.op)->convert(call);
      } catch (const Error& error) {
        own.emplace_back(error.what());
      }
      if (value.stage == nullptr || !own.empty()) continue;
      // A node that hands its input on, such as Identity, gives way to its own readers.
      value.stage->readers += readers.at(name) - Index{value.stage == call.inputs[0].stage};
    }
    for (const std::string& problem : own) problems.push_back(node_title(node) + ": " + problem);
  }
  refuse_all("the graph cannot be imported:", problems);
  const Stage* const output = values[graph.outputs[0].name].stage;
  if (output == nullptr) fail("expected an output that depends on the input, got '{}'", graph.outputs[0].name);
  return Flow::path(flow.input(), output);
}

bool same_model(const Layer& a, const Layer& b) {
  return architecture_text(a) == architecture_text(b) &&
         std::ranges::equal(a.state(), b.state(), [](const NamedParameter& p, const NamedParameter& q) {
           return std::memcmp(p.parameter.data(), q.parameter.data(), p.parameter.value().size() * sizeof(float)) == 0;
         });
}

void expect_importable(const Graph& graph) {
  if (graph.opset < kOldestOpset || graph.opset > kNewestOpset) {
    fail("expected an opset from {} to {}, got {}", kOldestOpset, kNewestOpset, graph.opset);
  }
  if (graph.inputs.size() != 1 || graph.outputs.size() != 1) {
    fail("expected a graph with one input and one output, got {} and {}", graph.inputs.size(), graph.outputs.size());
  }
  const Port& input = graph.inputs[0];
  for (const Node& node : graph.nodes) {
    if (!input.floating && node.op != "Cast" && std::ranges::count(node.inputs, input.name) > 0) {
      fail("{}: expected floating-point numbers, got the input '{}' without a Cast", node_title(node), input.name);
    }
  }
}

// The input's sizes, with those of `sample` in place of the file's.
Integers input_sizes(const Port& input, const Shape& sample) {
  if (!input.sizes && sample.rank() == 0) fail("the file does not give the input's shape, so the caller must");
  Integers sizes = input.sizes.value_or(Integers(sample.rank() + 1, Port::kFree));
  if (sizes.empty()) fail("expected an input with a batch axis, got a scalar");
  for (Index axis = 1; axis < std::ssize(sizes) && std::ssize(sizes) == sample.rank() + 1; ++axis) {
    if (sample[axis - 1] > 0) sizes[axis] = sample[axis - 1];
  }
  return sizes;
}

ModelFile import_graph(Graph graph, const Shape& sample) {
  expect_importable(graph);
  const Readers readers = prune(graph);
  const Integers sizes = input_sizes(graph.inputs[0], sample);
  const bool sample_free = std::count(sizes.begin() + 1, sizes.end(), Port::kFree) > 0;
  const auto build = [&](Index batch, Index size) {
    Shape shape{sizes[0] == Port::kFree ? batch : sizes[0]};
    for (const Index given : std::span(sizes).subspan(1)) shape.push_back(given == Port::kFree ? size : given);
    return build_layers(graph, readers, shape);
  };
  const auto first_build = [&] { return build(1, 256); };
  ModelFile file{sample_free ? naming("with 256 for the input's free sizes, since no shape was given", first_build)
                             : first_build()};
  // Free sizes get trial values. Layers that stay the same for other values do not depend on them.
  const bool reads_sizes = std::ranges::count(graph.nodes, "Shape", &Node::op) > 0;
  if (sample_free || (reads_sizes && sizes[0] == Port::kFree)) {
    if (!same_model(file.model, build(reads_sizes ? 3 : 1, 384))) {
      fail("the layers depend on {}",
           sample_free ? "sizes that the file leaves free: give the input's shape" : "the size of the batch");
    }
  }
  if (graph.metadata.contains(kInfoEntry)) file.info = parse_info(graph.metadata[kInfoEntry]);
  file.info.input = sample_free ? Shape() : Shape(std::span(sizes).subspan(1));
  return file;
}

}  // namespace
}  // namespace detail::onnx

ModelFile import_onnx(const std::filesystem::path& path, const Shape& sample) {
  return detail::naming(path.string(),
                        [&] { return detail::onnx::import_graph(detail::onnx::read_graph(path), sample); });
}

}  // namespace minicnn
