#include <minicnn/models/onnx/detail/graph.hpp>

#include <minicnn/framework/data/detail/naming.hpp>
#include <minicnn/framework/data/files.hpp>

#include <onnx/onnx_pb.h>

#include <charconv>
#include <cstring>

namespace minicnn::detail::onnx {
namespace {

namespace fs = std::filesystem;
namespace proto = ::ONNX_NAMESPACE;
using TensorProto = proto::TensorProto;
using AttributeProto = proto::AttributeProto;

constexpr Index kMaxProtobufBytes = std::numeric_limits<int>::max();
constexpr int kMaxNodes = 100000;
// In the order of ElementType.
constexpr std::array kTypeCodes = {TensorProto::BOOL,  TensorProto::UINT8,   TensorProto::INT8,     TensorProto::UINT16,
                                   TensorProto::INT16, TensorProto::UINT32,  TensorProto::INT32,    TensorProto::UINT64,
                                   TensorProto::INT64, TensorProto::FLOAT16, TensorProto::BFLOAT16, TensorProto::FLOAT,
                                   TensorProto::DOUBLE};

bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

bool lies_in(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

class TensorReader {
 public:
  explicit TensorReader(fs::path model) : model_(std::move(model)) {}

  Constant read(const TensorProto& tensor) {
    return naming(fmt::format("tensor '{}'", tensor.name()), [&] {
      RawArray array{element_type(tensor.data_type()), tensor.dims()};
      if (tensor.data_location() == TensorProto::EXTERNAL) {
        read_side_file(tensor, array);
      } else if (tensor.has_raw_data()) {
        array.bytes.assign(tensor.raw_data().begin(), tensor.raw_data().end());
      } else {
        read_list(tensor, array);
      }
      array.expect_whole();
      return std::make_shared<const RawArray>(std::move(array));
    });
  }

 private:
  // Narrow types are listed in wider ones, whose low bytes hold them.
  static void read_list(const TensorProto& tensor, RawArray& array) {
    const Index size = element_size(array.type);
    const auto take = [&](const auto& list) {
      array.bytes.resize(list.size() * size);
      for (int i = 0; i < list.size(); ++i) std::memcpy(&array.bytes[i * size], &list[i], size);
    };
    switch (array.type) {
      case ElementType::float32:
        return take(tensor.float_data());
      case ElementType::float64:
        return take(tensor.double_data());
      case ElementType::int64:
        return take(tensor.int64_data());
      case ElementType::uint32:
      case ElementType::uint64:
        return take(tensor.uint64_data());
      default:
        return take(tensor.int32_data());
    }
  }

  // A link may lead to where the model's own link leads, as in a model hub's cache, but nowhere else.
  fs::path resolve(const fs::path& location) const {
    const fs::path relative = location.lexically_normal();
    if (!relative.empty() && relative.is_relative() && *relative.begin() != "..") {
      std::error_code error;
      const fs::path folder = fs::canonical(fs::absolute(model_).parent_path(), error);
      fs::path path = fs::canonical(folder / relative, error);
      if (error) fail("cannot be read: {}", error.message());
      if (lies_in(path, folder) || path.parent_path() == fs::canonical(model_, error).parent_path()) return path;
    }
    fail("expected a path inside the model's folder, got one that leaves it");
  }

  void read_side_file(const TensorProto& tensor, RawArray& array) {
    std::map<std::string, std::string> entries;
    for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
    const auto number = [&](const char* key, Index value) {
      if (!entries.contains(key)) return value;
      const std::string& text = entries[key];
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
      if (error != std::errc() || *end != '\0') fail("expected a number as the {}, got '{}'", key, text);
      return value;
    };
    naming(fmt::format("side file '{}'", entries["location"].c_str()), [&] {
      const fs::path path = resolve(entries["location"].c_str());
      const InputFile file(path);
      const Index offset = number("offset", 0);
      const Index length = number("length", array.byte_count());
      if (length != array.byte_count())
        fail("expected {} bytes for {}, got {}", array.byte_count(), array.shape, length);
      file.expect(offset, length);
      bytes_taken_[path] += length;
      if (bytes_taken_[path] > file.size()) fail("expected tensors that do not overlap");
      array.bytes.resize(length);
      file.read(offset, length, array.bytes.data());
    });
  }

  fs::path model_;
  std::map<fs::path, Index> bytes_taken_;
};

Attribute read_attribute(const AttributeProto& attribute, TensorReader& tensors) {
  switch (attribute.type()) {
    case AttributeProto::INT:
      return Index{attribute.i()};
    case AttributeProto::FLOAT:
      return attribute.f();
    case AttributeProto::STRING:
      return attribute.s();
    case AttributeProto::INTS:
      return Integers(attribute.ints().begin(), attribute.ints().end());
    case AttributeProto::FLOATS:
      return std::vector(attribute.floats().begin(), attribute.floats().end());
    case AttributeProto::TENSOR:
      return tensors.read(attribute.t());
    default:
      return {};
  }
}

Port read_port(const proto::ValueInfoProto& value) {
  const auto& type = value.type().tensor_type();
  // Arrays hold such numbers as their bits in uint16, which would be read as integers.
  if (type.elem_type() == TensorProto::BFLOAT16) fail("expected inputs and outputs in another type than bfloat16");
  const auto* const code = std::ranges::find(kTypeCodes, type.elem_type());
  Port port{value.name(), {}, code != kTypeCodes.end() && is_floating(element_type(*code))};
  if (!type.has_shape()) return port;
  port.sizes.emplace();
  for (const auto& axis : type.shape().dim())
    port.sizes->push_back(axis.dim_value() > 0 ? axis.dim_value() : Port::kFree);
  return port;
}

void write_tensor(const RawArray& array, TensorProto& tensor) {
  tensor.set_data_type(kTypeCodes.at(static_cast<std::size_t>(array.type)));
  for (const Index size : array.shape) tensor.add_dims(size);
  tensor.set_raw_data(array.bytes.data(), array.bytes.size());
}

void write_attribute(const Attribute& value, AttributeProto& attribute) {
  if (const auto* const integer = std::get_if<Index>(&value)) {
    attribute.set_type(AttributeProto::INT);
    attribute.set_i(*integer);
  } else if (const auto* const number = std::get_if<float>(&value)) {
    attribute.set_type(AttributeProto::FLOAT);
    attribute.set_f(*number);
  } else if (const auto* const text = std::get_if<std::string>(&value)) {
    attribute.set_type(AttributeProto::STRING);
    attribute.set_s(*text);
  } else if (const auto* const tensor = std::get_if<Constant>(&value)) {
    attribute.set_type(AttributeProto::TENSOR);
    write_tensor(**tensor, *attribute.mutable_t());
  } else {
    attribute.set_type(AttributeProto::INTS);
    for (const Index item : std::get<Integers>(value)) attribute.add_ints(item);
  }
}

void write_port(const Port& port, proto::ValueInfoProto& value) {
  value.set_name(port.name);
  auto& type = *value.mutable_type()->mutable_tensor_type();
  type.set_elem_type(port.floating ? TensorProto::FLOAT : TensorProto::UINT8);
  if (!port.sizes) return;
  auto& shape = *type.mutable_shape();
  for (const Index size : *port.sizes) {
    auto& axis = *shape.add_dim();
    if (size != Port::kFree) axis.set_dim_value(size);
    if (size == Port::kFree && shape.dim_size() == 1) axis.set_dim_param("batch");
  }
}

proto::ModelProto parse_model(const fs::path& path) {
  const InputFile file(path);
  if (file.size() > kMaxProtobufBytes) fail("expected an ONNX file below 2 GiB, got {} bytes", file.size());
  proto::ModelProto model;
  if (!model.ParseFromString(file.read(0, file.size())) || !model.has_graph() || model.opset_import().empty()) {
    fail("expected an ONNX model, got a damaged, truncated or other file");
  }
  return model;
}

}  // namespace

ElementType element_type(Index code) {
  const auto* const found = std::ranges::find(kTypeCodes, code);
  if (found == kTypeCodes.end()) fail("expected integers or floats of 16 to 64 bits, got ONNX's data type {}", code);
  return static_cast<ElementType>(found - kTypeCodes.begin());
}

Graph read_graph(const fs::path& path) {
  const proto::ModelProto model = parse_model(path);
  const proto::GraphProto& stored = model.graph();
  if (stored.node_size() > kMaxNodes) fail("expected at most {} nodes, got {}", kMaxNodes, stored.node_size());
  if (stored.sparse_initializer_size() > 0) fail("expected dense initializers, got sparse ones");
  Graph graph;
  TensorReader tensors(path);
  for (const auto& set : model.opset_import()) {
    if (is_default_domain(set.domain())) graph.opset = set.version();
  }
  for (const auto& entry : model.metadata_props()) graph.metadata[entry.key()] = entry.value();
  for (const TensorProto& tensor : stored.initializer()) {
    if (!graph.initializers.emplace(tensor.name(), tensors.read(tensor)).second) {
      fail("expected one initializer named '{}', got two", tensor.name());
    }
  }
  for (const auto& input : stored.input()) {
    if (!graph.initializers.contains(input.name())) graph.inputs.push_back(read_port(input));
  }
  for (const auto& output : stored.output()) graph.outputs.push_back(read_port(output));
  for (const auto& each : stored.node()) {
    Node node{is_default_domain(each.domain()) ? each.op_type() : each.domain() + "." + each.op_type(),
              each.name(),
              {each.input().begin(), each.input().end()},
              {each.output().begin(), each.output().end()},
              {}};
    for (const auto& attribute : each.attribute())
      node.attributes[attribute.name()] = read_attribute(attribute, tensors);
    graph.nodes.push_back(std::move(node));
  }
  return graph;
}

void write_graph(const Graph& graph, const fs::path& path) {
  proto::ModelProto model;
  model.set_ir_version(graph.opset < 19 ? 8 : 9);
  model.set_producer_name("minicnn");
  model.set_producer_version(MINICNN_VERSION);
  model.add_opset_import()->set_version(graph.opset);
  for (const auto& [key, value] : graph.metadata) {
    auto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  proto::GraphProto& stored = *model.mutable_graph();
  stored.set_name("model");
  for (const Port& port : graph.inputs) write_port(port, *stored.add_input());
  for (const Port& port : graph.outputs) write_port(port, *stored.add_output());
  for (const auto& [name, array] : graph.initializers) {
    TensorProto& tensor = *stored.add_initializer();
    tensor.set_name(name);
    write_tensor(*array, tensor);
  }
  for (const Node& node : graph.nodes) {
    proto::NodeProto& each = *stored.add_node();
    each.set_op_type(node.op);
    each.set_name(node.name);
    for (const std::string& input : node.inputs) each.add_input(input);
    for (const std::string& output : node.outputs) each.add_output(output);
    for (const auto& [name, value] : node.attributes) {
      AttributeProto& attribute = *each.add_attribute();
      attribute.set_name(name);
      write_attribute(value, attribute);
    }
  }
  if (model.ByteSizeLong() > kMaxProtobufBytes) fail("{}: expected a model below 2 GiB for ONNX", path.string());
  write_file(path, model.SerializeAsString());
}

}  // namespace minicnn::detail::onnx
