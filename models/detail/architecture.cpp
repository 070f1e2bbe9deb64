#include <minicnn/models/detail/architecture.hpp>

#include <minicnn/framework/data/detail/json.hpp>
#include <minicnn/framework/data/detail/naming.hpp>

#include <cmath>
#include <unordered_map>

namespace minicnn::detail {
namespace {

constexpr Index kMaxArchitectureDepth = 2 * 128 + 4;  // an object and a list for each container
constexpr std::size_t kMaxPosition = 1024;            // the names from the model down to a layer

// JSON has no infinity and no NaN, so those are written as {"float": "inf"}.
Json option_json(const Config::Value& value) {
  const auto* const number = std::get_if<double>(&value);
  if (number != nullptr && !std::isfinite(*number)) return {{"float", fmt::format("{}", *number)}};
  return std::visit([](const auto& plain) { return Json(plain); }, value);
}

Config::Value option_value(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  if (json.is_array()) return json_integers(json);
  if (!json.is_object()) return json_integers(Json::array({json}))[0];
  const auto text = json_member(json, "float", Json::value_t::string).get<std::string>();
  if (text != "inf" && text != "-inf" && text != "nan" && text != "-nan") fail("expected inf or nan, got '{}'", text);
  return std::stod(text);
}

void count_stored_layer(std::size_t position, Index& count) {
  if (++count > kMaxStoredLayers) fail("expected at most {} layers, got more", kMaxStoredLayers);
  if (position > kMaxPosition) fail("expected a layer's full name of at most {} bytes, got more", kMaxPosition);
}

Json layer_json(const std::string& name, const Layer& layer, std::size_t prefix, Index& count) {
  count_stored_layer(prefix + name.size(), count);
  const Config config = layer.config();
  Json json = {{"name", name}, {"type", config.type}, {"options", Json::object()}, {"layers", Json::array()}};
  for (const auto& [option, value] : config.options) json["options"][option] = option_json(value);
  for (const NamedLayer& child : layer.children()) {
    json["layers"].push_back(layer_json(child.name, *child.layer, prefix + name.size() + 1, count));
  }
  return json;
}

// In floating point, since the product of damaged options may overflow.
double largest_tensor(const LayerType& type, const Config& config) {
  if (type.sized_by.empty()) return 0;
  double size = 1;
  for (const std::string& name : type.sized_by) {
    const auto found = config.options.find(name);
    const auto* const list = found == config.options.end() ? nullptr : std::get_if<std::vector<Index>>(&found->second);
    for (const Index factor : list != nullptr ? *list : std::vector{config.get<Index>(name)}) {
      size *= std::max(static_cast<double>(factor), 1.0);
    }
  }
  if (!config.options.contains("groups")) return size;
  return std::floor(size / std::max(static_cast<double>(config.get<Index>("groups")), 1.0));
}

struct ArchitectureReader {
  double numbers_left;
  Index count = 0;

  NamedLayer read(const Json& json, std::size_t prefix = 0) {
    auto name = json_member(json, "name", Json::value_t::string).get<std::string>();
    count_stored_layer(prefix + name.size(), count);
    Config config{json_member(json, "type", Json::value_t::string).get<std::string>()};
    for (const auto& option : json_member(json, "options", Json::value_t::object).items()) {
      config.options[option.key()] = option_value(option.value());
    }
    const LayerType type = find_layer_type(config.type);
    numbers_left -= largest_tensor(type, config);
    if (numbers_left < 0) fail("layer {} ({}) has more weights than the file holds", name, config.type);
    std::vector<NamedLayer> children;
    for (const Json& child : json_member(json, "layers", Json::value_t::array)) {
      children.push_back(read(child, prefix + name.size() + 1));
    }
    AnyLayer layer = type.make(config, children);
    if (layer->children().size() != children.size()) {
      fail("expected {} layers inside {}, got {}", layer->children().size(), config.type, children.size());
    }
    return {std::move(name), std::move(layer)};
  }
};

}  // namespace

std::string architecture_text(const Layer& model) {
  Index count = 0;
  Json json = {{"model", layer_json("", model, 0, count)}, {"tied", Json::object()}, {"frozen", Json::array()}};
  std::unordered_map<const void*, std::string> first_names;
  for (const auto& [name, parameter] : model.state()) {
    const auto [first, is_new] = first_names.try_emplace(parameter.identity(), name);
    if (!is_new) json["tied"][name] = first->second;
    if (is_new && parameter.frozen()) json["frozen"].push_back(name);
  }
  return json_text(json);
}

Sequential build_architecture(std::string_view text, Index numbers) {
  const Json json = parse_json(text, kMaxArchitectureDepth);
  const NamedLayer root =
      ArchitectureReader{static_cast<double>(numbers)}.read(json_member(json, "model", Json::value_t::object));
  const Layer& layer = *root.layer;
  Sequential model(typeid(layer) == typeid(Sequential) ? layer.children() : std::vector<NamedLayer>{{"", root.layer}});

  const Json& ties = json_member(json, "tied", Json::value_t::object);
  for (const auto& tie : ties.items()) {
    const Parameter& first = model.parameter(json_member(ties, tie.key(), Json::value_t::string).get<std::string>());
    const Parameter& later = model.parameter(tie.key());
    if (later.shape() != first.shape() || later.kind() != first.kind()) {
      fail("'{}' of shape {} cannot be tied to a tensor of shape {}", tie.key(), later.shape(), first.shape());
    }
    const_cast<Parameter&>(later) = first;  // the layer's own handle: nobody else has seen this model yet
  }
  std::vector<std::string> frozen = json_strings(json_member(json, "frozen", Json::value_t::array));
  std::ranges::sort(frozen);
  const std::vector<NamedParameter> state = model.state();
  for (const NamedParameter& each : state) each.parameter.freeze(false);  // a constructor may have frozen some
  for (const auto& [name, parameter] : state) {
    if (std::ranges::binary_search(frozen, name)) parameter.freeze();
  }
  return model;
}

std::string info_text(const ModelInfo& info) {
  return json_text({{"input", std::vector(info.input.begin(), info.input.end())}, {"classes", info.classes}});
}

ModelInfo parse_info(std::string_view text) {
  const Json json = parse_json(text, 8);
  return {json_integers(json_member(json, "input", Json::value_t::array)),
          json_strings(json_member(json, "classes", Json::value_t::array))};
}

}  // namespace minicnn::detail
