// Datasets from a path, in whichever form it holds them: IDX, .npy, CIFAR, CSV or a folder per class.
#pragma once

#include <minicnn/framework/data/image.hpp>

namespace minicnn {

/// Parts that the data does not have are null. Each lists only the classes that occur in it, so compare labels
/// across parts through Subset::with_classes, as the Trainer does.
struct DataParts {
  std::shared_ptr<const Dataset> train;  ///< everything, if the data is not divided
  std::shared_ptr<const Dataset> validation;
  std::shared_ptr<const Dataset> test;
};

/// All parts, in the sample shape of the training part.
DataParts open_data(const std::filesystem::path& path, const DataOptions& options = {});

/// Only the part to judge a model on: the test part, or else the validation part, or else everything.
std::shared_ptr<const Dataset> open_test_data(const std::filesystem::path& path, const DataOptions& options = {});

}  // namespace minicnn
