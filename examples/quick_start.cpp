// A first program: pooling as a function, then a small network that learns to tell rows from columns.
// [program]
#include <minicnn/minicnn.hpp>

#include <iostream>

namespace nn = minicnn;

int main() {
  const xt::xarray<int> grid = {{{1, 2, 3, 4}, {5, 6, 7, 8}, {9, 10, 11, 12}, {13, 14, 15, 16}}};
  const xt::xarray<int> pooled = nn::max_pool_2d(grid, 2, 2);  // {{{6, 8}, {14, 16}}}

  const nn::Sequential model{nn::Conv2D(1, 16, {.kernel = 3, .padding = nn::same}), nn::ReLU(), nn::MaxPool2D(2),
                             nn::Flatten(), nn::Linear(16, 2)};
  const nn::Tensor images = {{{{1, 1}, {0, 0}}}, {{{0, 0}, {1, 1}}}, {{{1, 0}, {1, 0}}}, {{{0, 1}, {0, 1}}}};
  const nn::Labels labels = {0, 0, 1, 1};  // a row or a column

  nn::Adam optimizer(model.parameters(), {.learning_rate = 0.05});
  nn::Context context;  // holds the argmax, the gradients and all else that one pass remembers
  for (int step = 0; step < 100; ++step) {
    const auto [loss, gradient] = nn::cross_entropy(model.forward(images, context), labels);
    model.backward_parameters(gradient, context);
    optimizer.step(context);
  }

  const nn::Predictor predictor(model);  // a frozen, fused copy for any number of threads
  const double loss = nn::cross_entropy(predictor(images), labels).value;
  std::cout << "loss " << loss << '\n';
  return loss < 0.01 && pooled(0, 1, 1) == 16 ? 0 : 1;
}
// [end]
