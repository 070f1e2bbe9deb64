// ResNet-18 with the names that torchvision and timm give its tensors, so that their weights load.
//
//   pretrained_resnet                                     prints the model
//   pretrained_resnet model.safetensors x.npy logits.npy  runs it on normalised images (N, 3, H, W)
#include <minicnn/framework/data/npy.hpp>
#include <minicnn/minicnn.hpp>
#include <minicnn/models/model_file.hpp>

#include <iostream>

namespace nn = minicnn;

namespace {

nn::Conv2D conv(nn::Index in, nn::Index out, nn::Index kernel, nn::Index stride) {
  return {in, out, {.kernel = kernel, .stride = stride, .padding = kernel / 2, .bias = false}};
}

// [block]
nn::Sequential block(nn::Index in, nn::Index out, nn::Index stride) {
  nn::Sequential body;
  body.add("conv1", conv(in, out, 3, stride)).add("bn1", nn::BatchNorm(out)).add(nn::ReLU());
  body.add("conv2", conv(out, out, 3, 1)).add("bn2", nn::BatchNorm(out));
  nn::AnyLayer shortcut = nn::Identity();
  if (stride != 1) shortcut = nn::Sequential{conv(in, out, 1, stride), nn::BatchNorm(out)};

  // An empty name adds nothing to the tensors' names: they are "conv1.weight", "downsample.0.weight" and so on.
  const std::vector<nn::NamedLayer> branches = {{"", std::move(body)}, {"downsample", shortcut}};
  nn::Sequential result;
  result.add("", nn::Parallel(nn::Merge::add, branches)).add("relu", nn::ReLU());
  return result;
}
// [end]

nn::Sequential resnet18() {
  nn::Sequential model;
  model.add("conv1", conv(3, 64, 7, 2)).add("bn1", nn::BatchNorm(64)).add(nn::ReLU());
  model.add(nn::MaxPool2D({.kernel = 3, .stride = 2, .padding = 1}));
  for (nn::Index stage = 1, in = 64, out = 64; stage <= 4; ++stage, in = out, out *= 2) {
    model.add("layer" + std::to_string(stage), nn::Sequential{block(in, out, out / in), block(out, out, 1)});
  }
  model.add(nn::GlobalAvgPool2D()).add("fc", nn::Linear(512, 1000));
  return model;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cout << nn::summary(resnet18(), {1, 3, 224, 224});
    return argc == 1 || std::string(argv[1]) == "--quick" ? 0 : 2;
  }
  // [load]
  const nn::Sequential model = resnet18();
  nn::load_weights(model, argv[1]);
  nn::save_npy(argv[3], nn::Predictor(model)(nn::load_npy(argv[2])));
  // [end]
} catch (const nn::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
