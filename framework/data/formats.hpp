// Readers of the file formats that datasets come in. Each takes plain or gzipped files of up to 16 GiB of contents.
#pragma once

#include <minicnn/framework/data/raw_array.hpp>

#include <filesystem>
#include <string>
#include <vector>

namespace minicnn {

/// An array in the IDX format of MNIST.
RawArray read_idx(const std::filesystem::path& path);

/// Samples (N, ...), with each one's label as text.
struct LabelledArray {
  RawArray samples;
  std::vector<std::string> labels;
};

/// Files in the binary format of CIFAR-10 or CIFAR-100 (its fine labels), joined: 8-bit samples (N, 3, 32, 32).
LabelledArray read_cifar(const std::vector<std::filesystem::path>& paths);

/// A table with a label and numbers in each row: float samples (N, columns). docs/data.md lists the forms it takes.
LabelledArray read_csv(const std::filesystem::path& path);

/// The lines of a text file of names, without space around them.
std::vector<std::string> read_class_names(const std::filesystem::path& path);

}  // namespace minicnn
