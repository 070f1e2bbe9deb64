#pragma once

#include <minicnn/framework/layer.hpp>

#include <string>
#include <vector>

namespace minicnn {

/// One layer of a model, as it runs on an input of some shape.
struct LayerSummary {
  const Layer* layer;
  std::string position;  ///< such as "3.body.0"; empty for the model itself
  Index depth;           ///< the number of containers around it
  Shape input;           ///< always with a batch axis
  Shape output;
};

/// The model and every layer in it, containers before their children. It is an error if the input does not fit.
std::vector<LayerSummary> list_layers(const Layer& model, const Shape& input);

/// A table of the layers with their output shapes, parameters and multiplications, and the totals.
std::string summary(const Layer& model, const Shape& input);

}  // namespace minicnn
