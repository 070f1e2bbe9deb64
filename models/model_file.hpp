// Models as safetensors files: PyTorch's state_dict, with the architecture in the metadata.
#pragma once

#include <minicnn/framework/window.hpp>
#include <minicnn/models/layer_types.hpp>
#include <minicnn/models/sequential.hpp>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace minicnn {

/// What a model's users need to know besides its layers. Either part may be empty.
struct ModelInfo {
  Shape input = {};                       ///< of one sample, without the batch axis
  std::vector<std::string> classes = {};  ///< the names of the outputs

  bool operator==(const ModelInfo&) const = default;
};

/// More to keep in the same file, such as an optimizer's state. The file still loads as a model.
struct Extras {
  std::map<std::string, Tensor> tensors = {};
  std::map<std::string, std::string> text = {};
};

/// All that a model file holds.
struct ModelFile {
  Sequential model;
  ModelInfo info = {};
  Extras extras = {};
};

/// Writes the layers, their weights, and which of those are tied or frozen. The file is replaced atomically.
void save(const Layer& model, const std::filesystem::path& path, const ModelInfo& info = {}, const Extras& extras = {});

/// Rebuilds a saved model. Any other layer than a Sequential comes back inside one, with its names unchanged.
ModelFile read_model_file(const std::filesystem::path& path);
inline Sequential load(const std::filesystem::path& path) { return read_model_file(path).model; }

struct LoadOptions {
  NamedFields named_fields = {};
  /// Layers or tensors to pass over, in the model and in the file: "fc" covers "fc.weight" and "fc.bias".
  std::vector<std::string> skip = {};
};

/// Fills a model in place from a state_dict, written by `save` or by PyTorch, and gives the file's extras.
/// An error lists every missing, extra and misshapen tensor, and leaves the model unchanged.
Extras load_weights(const Layer& model, const std::filesystem::path& path, const LoadOptions& options = {});

}  // namespace minicnn
