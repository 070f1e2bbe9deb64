// A model without its numbers, as the JSON text that model files hold.
#pragma once

#include <minicnn/models/model_file.hpp>

namespace minicnn::detail {

/// The most layers in a model file, containers included.
constexpr Index kMaxStoredLayers = 10000;

/// The layers with their options, and which parameters are tied or frozen.
std::string architecture_text(const Layer& model);

/// The model with fresh weights. It is an error if they would be more than the `numbers` that the file holds.
Sequential build_architecture(std::string_view text, Index numbers);

std::string info_text(const ModelInfo& info);
ModelInfo parse_info(std::string_view text);

}  // namespace minicnn::detail
