// An ONNX file as plain data. Only graph.cpp sees protobuf.
#pragma once

#include <minicnn/framework/data/raw_array.hpp>

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace minicnn::detail::onnx {

using Integers = std::vector<Index>;
using Constant = std::shared_ptr<const RawArray>;

/// Empty for a kind that no supported operator has, such as a subgraph.
using Attribute = std::variant<std::monostate, Index, float, std::string, Integers, std::vector<float>, Constant>;

struct Node {
  std::string op;  ///< with its domain in front, unless that is ONNX's own
  std::string name;
  std::vector<std::string> inputs;  ///< an optional one that is left out has an empty name
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;
};

/// A graph's input or output.
struct Port {
  static constexpr Index kFree = -1;

  std::string name;
  std::optional<Integers> sizes;
  bool floating = true;
};

struct Graph {
  Index opset = 0;
  std::vector<Port> inputs;  ///< without those that only name an initializer
  std::vector<Port> outputs;
  std::vector<Node> nodes;
  std::map<std::string, Constant> initializers;
  std::map<std::string, std::string> metadata;
};

/// The metadata entry that holds a ModelInfo.
constexpr const char* kInfoEntry = "minicnn.info";

/// For a TensorProto.DataType. It is an error if that is no plain number.
ElementType element_type(Index code);

Graph read_graph(const std::filesystem::path& path);
void write_graph(const Graph& graph, const std::filesystem::path& path);

}  // namespace minicnn::detail::onnx
