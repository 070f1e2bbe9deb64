// A libFuzzer target for the parser that MINICNN_PARSER names. Any outcome but a result or an Error is a finding.
#include <minicnn/minicnn.hpp>
#include <minicnn/models/onnx/onnx.hpp>

#include <unistd.h>

#include <cstdlib>
#include <fstream>

namespace {

namespace nn = minicnn;
using Path = std::filesystem::path;

// A model that loads must also run, both ways. One whose tensors are large would only test the machine's memory.
void run(const nn::ModelFile& file) {
  constexpr nn::Index kSmall = 20000;
  const nn::Shape input = file.info.input.with_batch(2);
  const auto is_large = [](const nn::LayerSummary& each) {
    return each.input.elements() > kSmall || each.output.elements() > kSmall;
  };
  if (std::ranges::any_of(nn::list_layers(file.model, input), is_large)) return;
  const nn::Tensor x = nn::Random(0).normal(input);
  nn::Context context;
  file.model.backward(file.model.forward(x, context), context);
  nn::Predictor(file.model)(x);
}

const std::map<std::string, void (*)(const Path&)> kParsers = {
    {"idx", [](const Path& path) { nn::read_idx(path).as(); }},
    {"cifar", [](const Path& path) { nn::read_cifar({path}); }},
    {"npy", [](const Path& path) { nn::load_npy(path); }},
    {"csv", [](const Path& path) { nn::read_csv(path); }},
    {"safetensors", [](const Path& path) { run(nn::read_model_file(path)); }},
    {"onnx", [](const Path& path) { run(nn::import_onnx(path)); }},
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const auto parse = kParsers.at(std::getenv("MINICNN_PARSER"));
  static const Path path = "input-" + std::to_string(getpid());
  std::ofstream(path, std::ios::binary).write(data, static_cast<std::streamsize>(size));
  try {
    parse(path);
  } catch (const nn::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
