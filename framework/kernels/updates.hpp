// The optimizers' updates, each one pass over its arrays on the calling thread.
#pragma once

#include <minicnn/framework/base/index.hpp>

namespace minicnn::kernels {

struct SgdRule {
  float rate;
  float momentum;
  float decay;  ///< of the weights, added to the gradient
  bool nesterov;
};

/// Without momentum, `velocity` is null.
void sgd_update(float* weights, const float* gradient, float* velocity, Index count, const SgdRule& rule);

struct AdamRule {
  float rate;          ///< divided by the mean's bias correction
  float mean_share;    ///< 1 - beta1
  float square_share;  ///< 1 - beta2
  float root_scale;    ///< the bias correction of the root mean square
  float epsilon;
  float decay;   ///< of the weights, added to the gradient
  float shrink;  ///< a factor on the weights: AdamW's decay
};

void adam_update(float* weights, const float* gradient, float* mean, float* square, Index count, const AdamRule& rule);

double sum_of_squares(const float* x, Index count);

void scale_in_place(float* x, Index count, float factor);

}  // namespace minicnn::kernels
