#include <minicnn/models/layer_types.hpp>

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/layers/layers.hpp>
#include <minicnn/layers/rearranging.hpp>
#include <minicnn/layers/scaling.hpp>
#include <minicnn/models/parallel.hpp>
#include <minicnn/models/sequential.hpp>

#include <mutex>

namespace minicnn {
namespace {

std::mutex layer_types_mutex;

std::map<std::string, LayerType>& layer_types() {
  static std::map<std::string, LayerType> types = {
      {"AdaptiveAvgPool2D", LayerType::of<AdaptiveAvgPool2D>()},
      {"AdaptiveMaxPool2D", LayerType::of<AdaptiveMaxPool2D>()},
      {"AvgPool1D", LayerType::of<AvgPool1D>()},
      {"AvgPool2D", LayerType::of<AvgPool2D>()},
      {"BatchNorm", LayerType::of<BatchNorm>({"channels"})},
      {"Clamp", LayerType::of<Clamp>()},
      {"Conv1D", LayerType::of<Conv1D>({"in_channels", "out_channels", "kernel"})},
      {"Conv2D", LayerType::of<Conv2D>({"in_channels", "out_channels", "kernel"})},
      {"ConvTranspose2D", LayerType::of<ConvTranspose2D>({"in_channels", "out_channels", "kernel"})},
      {"Dropout", LayerType::of<Dropout>()},
      {"Flatten", LayerType::of<Flatten>()},
      {"GELU", LayerType::of<GELU>()},
      {"GlobalAvgPool1D", LayerType::of<GlobalAvgPool1D>()},
      {"GlobalAvgPool2D", LayerType::of<GlobalAvgPool2D>()},
      {"GlobalMaxPool1D", LayerType::of<GlobalMaxPool1D>()},
      {"GlobalMaxPool2D", LayerType::of<GlobalMaxPool2D>()},
      {"Hardsigmoid", LayerType::of<Hardsigmoid>()},
      {"Hardswish", LayerType::of<Hardswish>()},
      {"Identity", LayerType::of<Identity>()},
      {"LeakyReLU", LayerType::of<LeakyReLU>()},
      {"Linear", LayerType::of<Linear>({"in_features", "out_features"})},
      {"LogSoftmax", LayerType::of<LogSoftmax>()},
      {"MaxPool1D", LayerType::of<MaxPool1D>()},
      {"MaxPool2D", LayerType::of<MaxPool2D>()},
      {"Normalize", LayerType::of<Normalize>({"channels"})},
      {"Pad", LayerType::of<Pad>()},
      {"Parallel", LayerType::of<Parallel>()},
      {"Permute", LayerType::of<Permute>()},
      {"PoolUnpool2D", LayerType::of<PoolUnpool2D>()},
      {"ReLU", LayerType::of<ReLU>()},
      {"ReLU6", LayerType::of<ReLU6>()},
      {"Reshape", LayerType::of<Reshape>()},
      {"ScaleShift", LayerType::of<ScaleShift>({"shape"})},
      {"Sequential", LayerType::of<Sequential>()},
      {"SiLU", LayerType::of<SiLU>()},
      {"Sigmoid", LayerType::of<Sigmoid>()},
      {"Sliding2D", LayerType::of<Sliding2D>()},
      {"Softmax", LayerType::of<Softmax>()},
      {"Tanh", LayerType::of<Tanh>()},
      {"Upsample2D", LayerType::of<Upsample2D>()},
  };
  return types;
}

}  // namespace

void register_layer(const std::string& name, LayerType type) {
  const std::scoped_lock lock(layer_types_mutex);
  const auto found = layer_types().find(name);
  if (found != layer_types().end() && found->second.make != type.make) {
    fail("register_layer: expected a new name, got '{}', which another layer type has", name);
  }
  layer_types().insert_or_assign(name, std::move(type));
}

LayerType find_layer_type(const std::string& name) {
  const std::scoped_lock lock(layer_types_mutex);
  const auto found = layer_types().find(name);
  if (found == layer_types().end()) fail("the layer type '{}' is unknown: call register_layer for it first", name);
  return found->second;
}

}  // namespace minicnn
