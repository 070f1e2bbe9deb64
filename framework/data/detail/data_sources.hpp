// Finding out from names alone which files make up each part of a dataset.
#pragma once

#include <filesystem>
#include <map>
#include <vector>

namespace minicnn::detail {

enum class DataPart { whole, train, validation, test };

/// In the order of preference, for a folder that holds the same data in several forms.
enum class DataForm { idx, npy, cifar, csv, pictures };

struct DataSource {
  DataForm form;
  std::vector<std::filesystem::path> samples;  ///< several only for CIFAR
  std::filesystem::path labels = {};           ///< for IDX and .npy
};

/// At least one part. Undivided data counts as the training part, so none is `whole`.
std::map<DataPart, DataSource> find_data_sources(const std::filesystem::path& path);

}  // namespace minicnn::detail
