// A layer as the root of a tree: its parameters, its children and its copies.
#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/layer.hpp>

#include <atomic>
#include <unordered_map>
#include <unordered_set>

namespace minicnn {
namespace {

constexpr Index kMaxDepth = 128;  // running a model recurses once per level

std::shared_ptr<const std::uint64_t> new_identity() {
  static std::atomic<std::uint64_t> count = 0;
  return std::make_shared<const std::uint64_t>(++count);
}

void collect_state(const std::string& prefix, std::vector<NamedParameter> state, std::vector<NamedParameter>& all) {
  for (auto& [name, parameter] : state) all.push_back({prefix + name, std::move(parameter)});
}

}  // namespace

Layer::Layer() : identity_(new_identity()) {}

// Here, so that users' files need not compile them.
Layer::Layer(const Layer&) = default;
Layer::Layer(Layer&&) noexcept = default;
Layer::~Layer() = default;

void Layer::add_parameter(std::string name, Parameter parameter) {
  if (find_parameter(name) != nullptr) fail("expected a new parameter name, got '{}' twice", name);
  parameters_.push_back({std::move(name), std::move(parameter)});
}

void Layer::add_child(std::string name, AnyLayer layer) {
  if (layer->contains(*this)) fail("expected a layer that does not hold its own container");
  if (layer->depth() >= kMaxDepth) fail("expected containers nested at most {} deep, got more", kMaxDepth);
  if (std::ranges::find(children_, name, &NamedLayer::name) != children_.end()) {
    fail("expected a new layer name, got '{}' twice", name);
  }
  children_.push_back({std::move(name), std::move(layer)});
}

Index Layer::depth() const {
  Index deepest = 0;
  for (const NamedLayer& child : children_) deepest = std::max(deepest, child.layer->depth());
  return deepest + 1;
}

bool Layer::contains(const Layer& layer) const {
  return this == &layer ||
         std::ranges::any_of(children_, [&](const NamedLayer& child) { return child.layer->contains(layer); });
}

bool Layer::trainable() const {
  // A transient step registers nothing, so it decides for itself.
  return !identity_ || std::ranges::any_of(parameters_, [](const auto& own) { return own.parameter.trainable(); }) ||
         std::ranges::any_of(children_, [](const NamedLayer& child) { return child.layer->trainable(); });
}

std::uint64_t Layer::fingerprint() const {
  constexpr std::uint64_t kOddMultiplier = 0x100000001B3;
  std::uint64_t print = *identity_;
  for (const NamedParameter& own : parameters_) {
    // A statistic's values are left out: backward reads the ones that forward recorded.
    const bool is_weight = own.parameter.kind() == Parameter::Kind::weight;
    print = print * kOddMultiplier + (is_weight ? own.parameter.version() : std::uint64_t{own.parameter.frozen()});
  }
  for (const NamedLayer& child : children_) print = print * kOddMultiplier + child.layer->fingerprint();
  return print;
}

std::vector<NamedParameter> Layer::state() const {
  std::vector<NamedParameter> all = parameters_;
  for (const auto& [name, layer] : children_) collect_state(name.empty() ? "" : name + ".", layer->state(), all);
  return all;
}

std::vector<Parameter> Layer::parameters() const {
  std::vector<Parameter> weights;
  std::unordered_set<const void*> seen;
  for (const auto& [name, parameter] : state()) {
    const bool is_weight = parameter.kind() == Parameter::Kind::weight;
    if (is_weight && seen.insert(parameter.identity()).second) weights.push_back(parameter);
  }
  return weights;
}

const Parameter* Layer::find_parameter(std::string_view name) const {
  for (const NamedParameter& own : parameters_) {
    if (own.name == name) return &own.parameter;
  }
  for (const auto& [prefix, layer] : children_) {
    if (!prefix.empty() && !name.starts_with(prefix + ".")) continue;
    if (const Parameter* found = layer->find_parameter(name.substr(prefix.empty() ? 0 : prefix.size() + 1))) {
      return found;
    }
  }
  return nullptr;
}

const Parameter& Layer::parameter(std::string_view name) const {
  const Parameter* const found = find_parameter(name);
  if (found == nullptr) fail("{}: there is no parameter named '{}'", describe(), name);
  return *found;
}

void Layer::freeze(bool frozen) const {
  for (const Parameter& weight : parameters()) weight.freeze(frozen);
}

struct Layer::Clones {
  std::unordered_map<const void*, Parameter> parameters;
};

std::unique_ptr<Layer> Layer::clone(Clones& clones) const {
  std::unique_ptr<Layer> result = shallow_copy();
  result->identity_ = new_identity();
  for (auto& [name, parameter] : result->parameters_) {
    const void* const original = parameter.identity();
    if (!clones.parameters.contains(original)) clones.parameters.emplace(original, parameter.clone());
    parameter = clones.parameters.at(original);
  }
  for (NamedLayer& child : result->children_) child.layer = child.layer->clone(clones);
  return result;
}

std::unique_ptr<Layer> Layer::clone() const {
  Clones clones;
  return clone(clones);
}

}  // namespace minicnn
