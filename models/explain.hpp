#pragma once

#include <minicnn/framework/layer.hpp>
#include <minicnn/framework/window.hpp>

#include <optional>
#include <string>
#include <vector>

namespace minicnn {

struct ExplainOptions {
  NamedFields named_fields = {};
  std::string title = "A model at work";
  std::vector<std::string> classes = {};  ///< the names of the outputs
  /// The output whose gradient is followed back, by default the largest. Of images, it is a channel's mean.
  std::optional<Index> target = {};
};

/// One self-contained HTML page on what `model` does to one sample, given without a batch axis: each layer's feature
/// maps, the gradient's way back, and the windows and argmax of each pooling layer. The model runs as in inference.
/// Of a large model, the page shows the channels that matter most to the target, scaled down.
std::string explain(const Layer& model, const Input& sample, const ExplainOptions& options = {});

}  // namespace minicnn
