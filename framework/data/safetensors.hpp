// The safetensors format: named arrays, and named text.
#pragma once

#include <minicnn/framework/data/raw_array.hpp>

#include <filesystem>
#include <map>
#include <string>

namespace minicnn {

struct TensorFile {
  std::map<std::string, RawArray> tensors = {};
  std::map<std::string, std::string> metadata = {};  ///< UTF-8
};

/// It is an error unless the tensors fill the file exactly, so memory use is bounded by the file's size.
TensorFile read_safetensors(const std::filesystem::path& path);

/// Replaces the file atomically. The same contents always give the same bytes.
void write_safetensors(const std::filesystem::path& path, const TensorFile& contents);

}  // namespace minicnn
