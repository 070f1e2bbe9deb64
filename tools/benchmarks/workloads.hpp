// The models and single layers that the benchmark times.
#pragma once

#include <minicnn/minicnn.hpp>

#include <functional>
#include <string>
#include <vector>

namespace minicnn::benchmarks {

struct Workload {
  std::string name;
  Shape input;  ///< with the batch
  std::function<AnyLayer()> make;
};

inline std::vector<Workload> models() {
  const auto named = [](const char* name, const Shape& input, Index classes) {
    return Workload{name, input, [=] { return AnyLayer(network(name, input.without_batch(), classes)); }};
  };
  return {named("lenet", {64, 1, 28, 28}, 10),    named("convnet", {64, 1, 28, 28}, 10),
          named("vgg", {64, 3, 32, 32}, 10),      named("resnet8", {64, 3, 32, 32}, 10),
          named("mobilenet", {32, 3, 96, 96}, 2), named("pointnet", {16, 3, 512, 1}, 40)};
}

inline std::vector<Workload> layers() {
  const auto one = [](const char* name, const Shape& input, const AnyLayer& layer) {
    return Workload{name, input, [=] { return layer; }};
  };
  return {
      one("maxpool_k2s2_small", {64, 32, 28, 28}, MaxPool2D(2)),
      one("maxpool_k2s2_one", {1, 16, 64, 64}, MaxPool2D(2)),
      one("maxpool_k3s2p1", {8, 64, 112, 112}, MaxPool2D({.kernel = 3, .stride = 2, .padding = 1})),
      one("maxpool_k9s1p4", {8, 128, 20, 20}, MaxPool2D({.kernel = 9, .stride = 1, .padding = 4})),
      one("avgpool_k2s2", {64, 32, 28, 28}, AvgPool2D(2)),
      one("avgpool_k3s1p1", {8, 64, 35, 35}, AvgPool2D({.kernel = 3, .stride = 1, .padding = 1})),
      one("global_avg", {64, 256, 7, 7}, GlobalAvgPool2D()),
      one("global_max", {8, 1024, 512, 1}, GlobalMaxPool2D()),
      one("conv_stem", {64, 1, 28, 28}, Conv2D(1, 32, {.kernel = 3, .padding = 1})),
      one("conv_3x3", {64, 64, 16, 16}, Conv2D(64, 64, {.kernel = 3, .padding = 1})),
      one("conv_1x1", {64, 64, 16, 16}, Conv2D(64, 128, 1)),
      one("conv_depthwise", {32, 64, 24, 24}, Conv2D(64, 64, {.kernel = 3, .padding = 1, .groups = 64})),
  };
}

}  // namespace minicnn::benchmarks
