#pragma once

#include <minicnn/layers/detail/conv_block.hpp>

#include <optional>
#include <span>

namespace minicnn::detail {

/// One step of a chain of layers: the first of `layers`, or a stand-in for it and the ones that fuse with it.
class Step {
 public:
  /// `from` is what the step in front handed over, if anything. The step may hand over to the next through `to`.
  Step(std::span<const NamedLayer> layers, bool fuse, Handover* from, Handover* to);

  const Layer& layer() const { return fused_ ? *fused_ : first_; }

  /// How many layers the step covers.
  Index length() const { return length_; }

 private:
  class Fused final : public Layer {
   public:
    Fused(const ConvBlock& block, std::span<const NamedLayer> layers)
        : Layer(Transient{}), block_(block), layers_(layers) {}

    std::string describe() const override;
    Traits traits() const override { return block_.traits(); }

   private:
    Shape infer_shape(const Shape& input) const override;
    void compute(ConstView x, View y, Record& record) const override { block_.forward(x, y, record); }
    void compute_gradients(const Backward& pass, Record& record) const override { block_.backward(pass, record); }
    std::unique_ptr<Layer> shallow_copy() const override { return std::make_unique<Fused>(*this); }

    ConvBlock block_;
    std::span<const NamedLayer> layers_;
  };

  const Layer& first_;
  Index length_ = 1;
  std::optional<Fused> fused_;
};

/// `layer` if it is exactly an L. A subclass may compute something else, so it never fuses.
template <class L>
const L* exactly(const Layer& layer) {
  return typeid(layer) == typeid(L) ? static_cast<const L*>(&layer) : nullptr;
}

}  // namespace minicnn::detail
