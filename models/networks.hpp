// Ready-made classifiers. Each takes the shape of one image (C, H, W) and the number of classes, and gives logits.
#pragma once

#include <minicnn/models/sequential.hpp>

#include <span>
#include <string_view>

namespace minicnn {

/// Two 5x5 convolutions and three dense layers. Images of at least 12x12.
Sequential lenet(const Shape& image, Index classes);

/// Two 3x3 convolutions and two dense layers. Images of at least 4x4.
Sequential convnet(const Shape& image, Index classes);

/// Six 3x3 convolutions with BatchNorm, and a global average. Images of at least 8x8.
Sequential vgg(const Shape& image, Index classes);

/// Three residual blocks of 16, 32 and 64 channels.
Sequential resnet8(const Shape& image, Index classes);

/// Nine depthwise-separable blocks, which shrink the image 32-fold.
Sequential mobilenet(const Shape& image, Index classes);

/// For point clouds as (coordinates, points, 1): the same layers on every point, then the maximum over them.
Sequential pointnet(const Shape& image, Index classes);

std::span<const std::string_view> network_names();

/// One of the above by its name.
Sequential network(std::string_view name, const Shape& image, Index classes);

}  // namespace minicnn
