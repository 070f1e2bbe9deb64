// Losses, each a mean over the batch. Each has a twin that writes the gradient into the caller's buffer, gives the
// value alone, and allocates nothing.
#pragma once

#include <minicnn/framework/tensor.hpp>
#include <minicnn/framework/window.hpp>

#include <optional>
#include <vector>

namespace minicnn {

struct Loss {
  float value = 0;
  Tensor gradient;  ///< with respect to the first argument: the dy of the model's backward pass
};

struct CrossEntropyOptions {
  NamedFields named_fields = {};
  std::vector<float> class_weights = {};           ///< one per class; the mean is weighted by the labels' weights
  float label_smoothing = 0;                       ///< the share of each target that is spread over all classes
  std::optional<std::int64_t> ignored_label = {};  ///< counts for nothing, as the unlabelled pixels of a mask
};

/// Softmax and negative log-likelihood. Logits (N, classes) go with labels (N), and per pixel, logits
/// (N, classes, H, W) with labels (N, H, W). If no label has any weight, the loss and its gradient are zero.
Loss cross_entropy(const Input& logits, const Labels& labels, const CrossEntropyOptions& options = {});
float cross_entropy(const Input& logits, const Labels& labels, const Output& gradient,
                    const CrossEntropyOptions& options = {});

Loss mean_squared_error(const Input& values, const Input& targets);
float mean_squared_error(const Input& values, const Input& targets, const Output& gradient);

/// For probabilities, which must lie in [0, 1].
Loss binary_cross_entropy(const Input& probabilities, const Input& targets);
float binary_cross_entropy(const Input& probabilities, const Input& targets, const Output& gradient);

/// Sigmoid and binary cross-entropy in one, which stays accurate for large logits.
Loss binary_cross_entropy_with_logits(const Input& logits, const Input& targets);
float binary_cross_entropy_with_logits(const Input& logits, const Input& targets, const Output& gradient);

}  // namespace minicnn
