#include <minicnn/models/detail/fusion.hpp>

#include <minicnn/layers/adaptive_pool2d.hpp>
#include <minicnn/layers/global_pool2d.hpp>
#include <minicnn/layers/max_pool2d.hpp>

namespace minicnn::detail {
namespace {

bool keeps_order(const BatchNorm& norm) {
  return !norm.options().affine || std::ranges::all_of(ConstView(norm.weight().value()), [](float w) { return w > 0; });
}

}  // namespace

Step::Step(std::span<const NamedLayer> layers, bool fuse, Handover* from, Handover* to)
    : first_(*layers.front().layer) {
  const Conv2D* const conv = fuse ? exactly<Conv2D>(first_) : nullptr;
  if (conv == nullptr) return;

  // Takes the next layer into `slot`, if that is empty and the layer is one of the types.
  const auto take = [&]<class... Types>(const auto*& slot) {
    if (slot != nullptr || length_ == std::ssize(layers)) return;
    ((slot = slot != nullptr ? slot : exactly<Types>(*layers[length_].layer)), ...);
    if (slot != nullptr) ++length_;
  };
  ConvBlock block{*conv};
  take.operator()<BatchNorm>(block.norm);
  take.operator()<ReLU, ReLU6>(block.rectifier);
  if (block.norm == nullptr || keeps_order(*block.norm)) {
    take.operator()<MaxPool2D, GlobalMaxPool2D, AdaptiveMaxPool2D>(block.pool);
    take.operator()<ReLU, ReLU6>(block.rectifier);
  }
  if (from != nullptr && from->affine.mean != nullptr) block.from = from;
  if (block.norm != nullptr && length_ < std::ssize(layers) && exactly<Conv2D>(*layers[length_].layer) != nullptr) {
    block.to = to;
  }
  if (length_ > 1 || block.from != nullptr) fused_.emplace(block, layers.first(length_));
}

std::string Step::Fused::describe() const {
  std::string text;
  for (const NamedLayer& each : layers_) text += (text.empty() ? "" : " + ") + each.layer->describe();
  return text;
}

Shape Step::Fused::infer_shape(const Shape& input) const {
  Shape shape = input;
  for (const NamedLayer& each : layers_) shape = each.layer->output_shape(shape);
  return shape;
}

}  // namespace minicnn::detail
