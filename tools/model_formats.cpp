// Chooses a model file's format by its extension.
#include "commands.hpp"

#include <minicnn/framework/detail/fail.hpp>

#if MINICNN_WITH_ONNX
#include <minicnn/models/onnx/onnx.hpp>
#endif

#include <cctype>

namespace {

bool names_onnx_file(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (extension == ".safetensors") return false;
  if (extension != ".onnx") minicnn::fail("{}: expected a name that ends in .safetensors or .onnx", path.string());
  if (!MINICNN_WITH_ONNX) minicnn::fail("{}: this minicnn was built without ONNX", path.string());
  return true;
}

}  // namespace

minicnn::ModelFile open_model(const std::filesystem::path& path, [[maybe_unused]] const minicnn::Shape& sample) {
  [[maybe_unused]] const bool is_onnx = names_onnx_file(path);
#if MINICNN_WITH_ONNX
  if (is_onnx) return minicnn::import_onnx(path, sample);
#endif
  return minicnn::read_model_file(path);
}

void write_model(const minicnn::Layer& model, const std::filesystem::path& path, const minicnn::ModelInfo& info) {
  [[maybe_unused]] const bool is_onnx = names_onnx_file(path);
#if MINICNN_WITH_ONNX
  if (is_onnx) return minicnn::export_onnx(model, path, info);
#endif
  minicnn::save(model, path, info);
}
