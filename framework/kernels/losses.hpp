// Each kernel gives the sum of a loss, and writes that sum's gradient times `scale`. All are threaded.
#pragma once

#include <minicnn/framework/base/index.hpp>

namespace minicnn::kernels {

struct CrossEntropyJob {
  Index samples;
  Index classes;
  Index positions;
  const float* logits;   ///< (samples, classes, positions)
  const float* labels;   ///< (samples, positions); a negative one counts for nothing
  const float* weights;  ///< (classes), or null for ones
  float smoothing;
  float scale;
  float* gradient;  ///< like the logits
};

double cross_entropy(const CrossEntropyJob& job);

enum class PairLoss {
  squared_error,
  binary_of_probability,  ///< NaN for an x outside [0, 1]
  binary_of_logit,
};

double pair_loss(PairLoss kind, const float* x, const float* targets, float* gradient, Index count, float scale);

}  // namespace minicnn::kernels
