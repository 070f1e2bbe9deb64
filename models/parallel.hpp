#pragma once

#include <minicnn/framework/layer.hpp>
#include <minicnn/layers/identity.hpp>

#include <initializer_list>

namespace minicnn {

/// How Parallel joins its branches, which must have equal ranks.
enum class Merge {
  add,          ///< axes of size 1 are broadcast
  multiply,     ///< likewise
  concatenate,  ///< along axis 1: channels or features
};

/// Gives the same input to every branch, and merges their outputs.
class Parallel : public Container {
 public:
  Parallel(Merge merge, std::initializer_list<AnyLayer> branches);
  Parallel(Merge merge, const std::vector<NamedLayer>& branches);
  static Parallel from_config(const Config& config, const std::vector<NamedLayer>& children);

  Merge merge() const { return merge_; }

  std::string describe() const override;
  Traits traits() const override;
  Config config() const override;

 protected:
  Shape infer_shape(const Shape& input) const override;
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;
  std::unique_ptr<Layer> shallow_copy() const override;

 private:
  Merge merge_;
};

/// y = body(x) + shortcut(x): a Parallel whose branches are named "body" and "shortcut".
class Residual : public Parallel {
 public:
  explicit Residual(AnyLayer body, AnyLayer shortcut = Identity())
      : Parallel(Merge::add, std::vector<NamedLayer>{{"body", std::move(body)}, {"shortcut", std::move(shortcut)}}) {}

 protected:
  std::unique_ptr<Layer> shallow_copy() const override;
};

}  // namespace minicnn
