#pragma once

#include <minicnn/framework/data/dataset.hpp>
#include <minicnn/framework/layer.hpp>

#include <vector>

namespace minicnn::testing {

/// Noisy 8x8 images, with a bright row whose place gives the class.
inline ArrayDataset stripes(Index count, std::vector<std::string> classes = {"top", "middle", "bottom"}) {
  Tensor images = Random(count).uniform({count, 1, 8, 8}, 0, 0.5F);
  Labels labels = uninitialized<std::int64_t>({count});
  for (Index i = 0; i < count; ++i) {
    labels.data()[i] = i % std::ssize(classes);
    std::fill_n(images.data() + i * 64 + labels.data()[i] * 24, 8, 1.0F);
  }
  return {images, labels, std::move(classes)};
}

/// All weights and statistics, end to end.
inline std::vector<float> numbers_of(const Layer& model) {
  std::vector<float> all;
  for (const auto& [name, parameter] : model.state()) {
    all.insert(all.end(), parameter.data(), parameter.data() + parameter.shape().elements());
  }
  return all;
}

}  // namespace minicnn::testing
