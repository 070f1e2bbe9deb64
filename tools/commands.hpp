// The groups of subcommands, and what they share.
#pragma once

#include <minicnn/models/model_file.hpp>

#include <filesystem>

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's own name
class App;
}

/// run, convert, summary, bench and explain.
void add_model_commands(CLI::App& app);

/// train, eval and predict.
void add_training_commands(CLI::App& app);

/// Reads a .safetensors or .onnx file. `sample`, if given, is the shape that an ONNX file is imported for.
minicnn::ModelFile open_model(const std::filesystem::path& path, const minicnn::Shape& sample = {});

/// Writes a .safetensors or .onnx file.
void write_model(const minicnn::Layer& model, const std::filesystem::path& path, const minicnn::ModelInfo& info);

/// `text` with '?' for the control characters, line ends apart, by which a name in a file could steer a terminal.
inline std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return (c < ' ' && c != '\n') || c == 0x7F; }, '?');
  return text;
}
