// Where model files look up layer types.
#pragma once

#include <minicnn/framework/layer.hpp>

#include <string>
#include <vector>

namespace minicnn {

/// How to rebuild one type of layer.
struct LayerType {
  AnyLayer (*make)(const Config& config, const std::vector<NamedLayer>& children);

  /// The options whose product, divided by the option "groups" if there is one, is the size of the layer's largest
  /// tensor. A file that holds fewer numbers is refused before `make` can allocate them.
  std::vector<std::string> sized_by;

  /// For an L with a static `from_config(config)`, or `from_config(config, children)` if it holds layers.
  template <std::derived_from<Layer> L>
  static LayerType of(std::vector<std::string> sized_by = {}) {
    const auto make = [](const Config& config, const std::vector<NamedLayer>& children) -> AnyLayer {
      if constexpr (requires { L::from_config(config, children); }) {
        return L::from_config(config, children);
      } else {
        return L::from_config(config);
      }
    };
    return {make, std::move(sized_by)};
  }
};

/// Lets `load` rebuild layers whose config() has the type `name`. It is an error if another type has that name.
void register_layer(const std::string& name, LayerType type);

template <std::derived_from<Layer> L>
void register_layer(const std::string& name, std::vector<std::string> sized_by = {}) {
  register_layer(name, LayerType::of<L>(std::move(sized_by)));
}

/// A built-in or registered type. It is an error if there is none.
LayerType find_layer_type(const std::string& name);

}  // namespace minicnn
