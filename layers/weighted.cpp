#include <minicnn/layers/weighted.hpp>

#include <cmath>

namespace minicnn {

void Weighted::add_random_weights(const Shape& weight, Index biases) {
  const float bound = 1 / std::sqrt(static_cast<float>(weight.elements_from(1)));
  Random random = fork_random();
  Tensor values = random.uniform(weight, -bound, bound);
  add_weights(std::move(values), biases > 0 ? std::optional(random.uniform({biases}, -bound, bound)) : std::nullopt);
}

void Weighted::add_weights(Tensor weight, std::optional<Tensor> bias) {
  add_parameter("weight", std::move(weight));
  has_bias_ = bias.has_value();
  if (bias) add_parameter("bias", std::move(*bias));
}

}  // namespace minicnn
