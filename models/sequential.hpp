#pragma once

#include <minicnn/framework/layer.hpp>

#include <initializer_list>

namespace minicnn {

/// Runs layers one after another. It is a layer itself, so it nests.
///
/// A Conv2D is fused with the BatchNorm, ReLU and max pooling that follow it, and images stay channels-last
/// from one layer to the next. Neither shows in the results.
class Sequential : public Container {
 public:
  Sequential() = default;
  Sequential(std::initializer_list<AnyLayer> layers);
  explicit Sequential(const std::vector<NamedLayer>& layers);
  static Sequential from_config(const Config& /*config*/, const std::vector<NamedLayer>& children) {
    return Sequential(children);
  }

  /// Appends a layer, named by its position or by `name`. The name is a part of its parameters' names.
  Sequential& add(AnyLayer layer);
  Sequential& add(std::string name, AnyLayer layer);

  Index size() const { return std::ssize(children()); }

  /// The layer at a position; a negative one counts from the end. It is an error if that is not an L.
  template <std::derived_from<Layer> L = Layer>
  const L& at(Index position) const {
    const auto* const layer = dynamic_cast<const L*>(&child_at(position));
    if (layer == nullptr) refuse_type(position);
    return *layer;
  }
  template <std::derived_from<Layer> L = Layer>
  L& at(Index position) {
    return const_cast<L&>(std::as_const(*this).at<L>(position));
  }

  /// Every L in the model, at any depth, in order.
  template <std::derived_from<Layer> L>
  std::vector<const L*> all() const {
    std::vector<const L*> found;
    collect(*this, found);
    return found;
  }

  /// A deep copy. Weights that are tied here are tied in the copy.
  Sequential clone() const;

  std::string describe() const override { return "Sequential"; }
  Traits traits() const override;
  Config config() const override { return {"Sequential"}; }
  Shape child_input_shape(Index position, const Shape& input) const override;

 protected:
  Shape infer_shape(const Shape& input) const override { return child_input_shape(size(), input); }
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;
  std::unique_ptr<Layer> shallow_copy() const override;

 private:
  const Layer& child_at(Index position) const;
  [[noreturn]] void refuse_type(Index position) const;

  template <class L>
  static void collect(const Layer& parent, std::vector<const L*>& found) {
    for (const NamedLayer& child : parent.children()) {
      if (const auto* const match = dynamic_cast<const L*>(&*child.layer)) found.push_back(match);
      collect(*child.layer, found);
    }
  }
};

}  // namespace minicnn
