#include <minicnn/models/networks.hpp>

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/layers/adaptive_pool2d.hpp>
#include <minicnn/layers/avg_pool2d.hpp>
#include <minicnn/layers/batch_norm.hpp>
#include <minicnn/layers/conv2d.hpp>
#include <minicnn/layers/flatten.hpp>
#include <minicnn/layers/linear.hpp>
#include <minicnn/layers/max_pool2d.hpp>
#include <minicnn/layers/relu.hpp>
#include <minicnn/models/parallel.hpp>

#include <fmt/ranges.h>

#include <array>

namespace minicnn {
namespace {

// A Sequential that knows the shape at its end, so that a layer's input size need not be spelt out.
class Builder {
 public:
  explicit Builder(const Shape& image) : image_(image) {
    if (image.rank() != 3) fail("expected the shape of one image (C, H, W) for a network, got {}", image);
  }

  Shape sample() const { return model_.output_shape(image_.with_batch()).without_batch(); }
  Index channels() const { return sample()[0]; }

  Builder& add(AnyLayer layer) {
    model_.add(std::move(layer));
    return *this;
  }
  Builder& relu() { return add(ReLU()); }
  Builder& conv(Index width, Index kernel, Index padding) {
    return add(Conv2D(channels(), width, {.kernel = kernel, .padding = padding}));
  }
  Builder& conv_norm(Index width, Index kernel, Index stride = 1, Index groups = 1) {
    const ConvOptions options{
        .kernel = kernel, .stride = stride, .padding = kernel / 2, .groups = groups, .bias = false};
    return add(Conv2D(channels(), width, options)).add(BatchNorm(width));
  }
  Builder& dense(Index width) { return add(Linear(channels(), width)); }
  Builder& average_head(Index classes) { return add(AdaptiveAvgPool2D(1)).add(Flatten()).dense(classes); }

  Sequential build() { return std::move(model_); }

 private:
  Shape image_;
  Sequential model_;
};

constexpr std::array<std::string_view, 6> kNames = {"lenet", "convnet", "vgg", "resnet8", "mobilenet", "pointnet"};
constexpr std::array kMakers = {lenet, convnet, vgg, resnet8, mobilenet, pointnet};

}  // namespace

Sequential lenet(const Shape& image, Index classes) {
  Builder net(image);
  net.conv(6, 5, 2).relu().add(MaxPool2D(2)).conv(16, 5, 0).relu().add(AvgPool2D(2));
  return net.add(Flatten()).dense(120).relu().dense(84).relu().dense(classes).build();
}

Sequential convnet(const Shape& image, Index classes) {
  Builder net(image);
  for (const Index width : {32, 64}) net.conv(width, 3, 1).relu().add(MaxPool2D(2));
  return net.add(Flatten()).dense(128).relu().dense(classes).build();
}

Sequential vgg(const Shape& image, Index classes) {
  Builder net(image);
  for (const Index width : {32, 64, 128}) net.conv_norm(width, 3).relu().conv_norm(width, 3).relu().add(MaxPool2D(2));
  return net.average_head(classes).build();
}

Sequential resnet8(const Shape& image, Index classes) {
  Builder net(image);
  net.conv_norm(16, 3).relu();
  for (const auto& [width, stride] : {std::pair{16, 1}, {32, 2}, {64, 2}}) {
    Sequential body = Builder(net.sample()).conv_norm(width, 3, stride).relu().conv_norm(width, 3).build();
    const AnyLayer shortcut =
        stride == 1 ? AnyLayer(Identity()) : Builder(net.sample()).conv_norm(width, 1, stride).build();
    net.add(Residual(std::move(body), shortcut)).relu();
  }
  return net.average_head(classes).build();
}

Sequential mobilenet(const Shape& image, Index classes) {
  Builder net(image);
  net.conv_norm(8, 3, 2).relu();
  for (const auto& [width, stride] :
       {std::pair{16, 1}, {32, 2}, {32, 1}, {64, 2}, {64, 1}, {128, 2}, {128, 1}, {128, 1}, {256, 2}}) {
    net.conv_norm(net.channels(), 3, stride, net.channels()).relu().conv_norm(width, 1).relu();
  }
  return net.average_head(classes).build();
}

Sequential pointnet(const Shape& image, Index classes) {
  Builder net(image);
  for (const Index width : {64, 128, 1024}) net.conv_norm(width, 1).relu();
  return net.add(AdaptiveMaxPool2D(1)).add(Flatten()).dense(256).relu().dense(classes).build();
}

std::span<const std::string_view> network_names() { return kNames; }

Sequential network(std::string_view name, const Shape& image, Index classes) {
  const auto* const found = std::ranges::find(kNames, name);
  if (found == kNames.end()) fail("expected one of the networks {}, got '{}'", fmt::join(kNames, ", "), name);
  return kMakers[found - kNames.begin()](image, classes);
}

}  // namespace minicnn
