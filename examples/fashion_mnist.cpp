// Trains a small network on Fashion-MNIST, from Debian's package dataset-fashion-mnist or a folder of its IDX files.
// Usage: fashion_mnist [--quick] [FOLDER]
#include <minicnn/framework/data/open_data.hpp>
#include <minicnn/layers/layers.hpp>
#include <minicnn/layers/scaling.hpp>
#include <minicnn/models/summary.hpp>
#include <minicnn/models/trainer.hpp>

#include <iomanip>
#include <iostream>

namespace nn = minicnn;

int main(int argc, char** argv) try {
  bool quick = false;  // a few batches, to see that it runs
  std::string folder = "/usr/share/datasets/fashion-mnist";
  for (const std::string_view argument : std::span(argv, argc).subspan(1)) {
    if (argument == "--quick") {
      quick = true;
    } else {
      folder = argument;
    }
  }

  if (!std::filesystem::exists(folder)) {
    std::cerr << "fashion_mnist: " << folder << " is missing: install dataset-fashion-mnist, or name a folder\n";
    return 77;  // which CTest takes as skipped
  }
  const nn::DataParts data = nn::open_data(folder);
  if (!data.test) throw nn::Error(folder + ": expected a training part and a test part");
  const auto train = nn::Subset::range(*data.train, 0, quick ? 640 : data.train->size());
  const auto test = nn::Subset::range(*data.test, 0, quick ? 200 : data.test->size());

  const auto [mean, deviation] = nn::channel_statistics(train);
  const nn::Sequential model{
      nn::Normalize(mean, deviation),
      nn::Conv2D(1, 32, {.kernel = 3, .padding = 1, .bias = false}),
      nn::BatchNorm(32),
      nn::ReLU(),
      nn::MaxPool2D(2),
      nn::Conv2D(32, 64, {.kernel = 3, .padding = 1, .bias = false}),
      nn::BatchNorm(64),
      nn::ReLU(),
      nn::AvgPool2D(2),
      nn::Flatten(),
      nn::Linear(64 * 7 * 7, 128),
      nn::ReLU(),
      nn::Linear(128, 10),
  };
  std::cout << nn::summary(model, {1, 1, 28, 28}) << '\n';

  nn::Trainer({.epochs = quick ? 1 : 3}).fit(model, train);
  std::cout << "test accuracy: " << std::fixed << std::setprecision(4) << nn::evaluate(model, test).accuracy() << '\n';
} catch (const nn::Error& error) {
  std::cerr << "fashion_mnist: " << error.what() << '\n';
  return 1;
}
