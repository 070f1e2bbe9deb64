#pragma once

#include <minicnn/layers/layers.hpp>
#include <minicnn/layers/rearranging.hpp>
#include <minicnn/layers/scaling.hpp>
#include <minicnn/models/parallel.hpp>
#include <minicnn/models/sequential.hpp>

namespace minicnn::testing {

inline const Shape kStoredSample{9, 8, 3};

/// A model for kStoredSample with every layer type that ONNX can hold, and options away from their defaults.
inline Sequential exportable_layers() {
  const Linear twice(4, 4);
  const Parallel curves(
      Merge::concatenate,
      {LeakyReLU(0.2F), Sigmoid(), Tanh(), SiLU(), GELU(), GELU({.approximate = true}), Hardsigmoid(0.3F, 0.4F),
       Hardswish(), ReLU(), ReLU6(), Softmax(2), Clamp(-std::numeric_limits<float>::infinity(), 0.1F)});
  Sequential sequences{Reshape{4, -1}, Conv1D(4, 4, {.kernel = 3, .padding = {2, 1}}), MaxPool1D(2, 1),
                       AvgPool1D({.kernel = 3, .padding = 1}),
                       Parallel(Merge::multiply, {GlobalAvgPool1D(), GlobalMaxPool1D()})};
  Sequential model{
      Permute{0, 3, 1, 2},
      Normalize({0.1F, 0.2F, 0.3F}, {0.5F, 2, 1}),
      Pad({1, 2, 0, 1}, {.mode = PadMode::reflect}),
      Conv2D(3, 2, {.kernel = {2, 3}, .padding = same, .dilation = {1, 2}, .bias = false}),
      BatchNorm(2, {.epsilon = 1e-3F, .momentum = 0.5F}),
      curves.clone(),
      MaxPool2D({.kernel = 3, .stride = 2, .ceil_mode = true}),
      ConvTranspose2D(24, 4, {.kernel = 3, .stride = 2, .padding = 1, .output_padding = {1, 0}, .groups = 2}),
      AvgPool2D({.kernel = 3, .stride = 2, .padding = 1, .ceil_mode = true}),
      Residual(Sequential{ScaleShift({4}), Dropout(0.25F)}),
      Upsample2D({1, 2}),
      Parallel(Merge::add, {std::move(sequences), GlobalAvgPool2D(), GlobalMaxPool2D(),
                            Sequential{AdaptiveAvgPool2D({4, 3}), AdaptiveMaxPool2D({3, 1}), Linear(1, 2), Flatten(),
                                       Linear(24, 4)}}),
      twice,
      BatchNorm(4, {.affine = false}),
      twice,
      LogSoftmax()};
  Random random(2);
  for (const char* name :
       {"4.weight", "4.bias", "4.running_mean", "4.running_var", "9.body.0.weight", "9.body.0.bias"}) {
    model.parameter(name).set(random.uniform(model.parameter(name).shape(), 0.5F, 1.5F));
  }
  return model;
}

}  // namespace minicnn::testing
