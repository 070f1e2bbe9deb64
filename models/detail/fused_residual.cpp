#include <minicnn/models/detail/fused_residual.hpp>

#include <minicnn/layers/detail/convolver.hpp>
#include <minicnn/models/detail/chain.hpp>
#include <minicnn/models/detail/fusion.hpp>
#include <minicnn/models/parallel.hpp>
#include <minicnn/models/sequential.hpp>

namespace minicnn::detail {
namespace {

// Its children are the layers that it replaces, which check the shapes and own the weights.
class ResidualStep final : public Sequential {
 public:
  ResidualStep(const std::vector<NamedLayer>& replaced, Index body, const Rectifier* rectifier)
      : Sequential(replaced),
        body_(replaced[0].layer->children()[body].layer->children()),
        shortcut_(*replaced[0].layer->children()[1 - body].layer),
        block_{.conv = static_cast<const Conv2D&>(*body_.back().layer), .rectifier = rectifier},
        traits_(Sequential::traits()) {}

  std::string describe() const override { return block_.conv.describe() + " + shortcut"; }
  Traits traits() const override { return traits_; }

 private:
  void compute(ConstView x, View y, Record& record) const override {
    Shape inner = x.shape();
    for (const NamedLayer& each : body_.first(body_.size() - 1)) inner = each.layer->output_shape(inner);
    if (block_.conv.output_shape(inner) != y.shape() || shortcut_.output_shape(x.shape()) != y.shape()) {
      return chain_forward(children(), x, y, record);  // a branch is broadcast
    }
    Scratch shortcut_scratch, body_scratch;
    ConvBlock block = block_;
    if (exactly<Identity>(shortcut_) != nullptr) {
      block.addend = as_channels_last(x, shortcut_scratch).data();
    } else {
      const View shortcut(shortcut_scratch.reserve(y.size()), y.shape(), Layout::channels_last);
      record.forward(0, shortcut_, x, shortcut);
      block.addend = shortcut.data();
    }
    if (body_.size() > 1) {
      const View features(body_scratch.reserve(inner.elements()), inner, Layout::channels_last);
      chain_forward(body_.first(body_.size() - 1), x, features, record);
      x = features;
    }
    block.forward(x, y, record);
  }

  std::span<const NamedLayer> body_;
  const Layer& shortcut_;
  ConvBlock block_;
  Traits traits_;
};

}  // namespace

FusedResidual fuse_residual(const AnyLayer& layer, const AnyLayer* next) {
  const auto* sum = exactly<Parallel>(*layer);
  if (sum == nullptr) sum = exactly<Residual>(*layer);
  if (sum == nullptr || sum->merge() != Merge::add || sum->children().size() != 2) return {};
  const Rectifier* rectifier = next != nullptr ? exactly<ReLU>(**next) : nullptr;
  if (next != nullptr && rectifier == nullptr) rectifier = exactly<ReLU6>(**next);
  for (const Index branch : {0, 1}) {
    const auto* const body = exactly<Sequential>(*sum->children()[branch].layer);
    if (body == nullptr || body->size() == 0 || exactly<Conv2D>(body->at(-1)) == nullptr) continue;
    std::vector<NamedLayer> replaced = {{"", layer}};
    if (rectifier != nullptr) replaced.push_back({"rectifier", *next});
    return {std::make_shared<ResidualStep>(replaced, branch, rectifier), rectifier != nullptr};
  }
  return {};
}

}  // namespace minicnn::detail
