// From a graph to nested containers.
//
// Each tensor that depends on the input is a Stage: one layer applied to an earlier stage. So stages form a tree.
// Where tensors merge, the paths from their last common stage become the branches of a Parallel, which is again one
// layer applied to that stage. The model is the path from the input to the output. A stage that lies on two
// branches stands in both, with shared weights, so any graph comes out right, and nested ones without repetition.
#pragma once

#include <minicnn/models/parallel.hpp>
#include <minicnn/models/sequential.hpp>

#include <deque>
#include <map>

namespace minicnn::detail::onnx {

struct Stage {
  Stage* parent;  ///< null for the input
  AnyLayer layer;
  Shape shape;
  Index depth = 0;    ///< stages since the input
  Index layers = 0;   ///< likewise, with all inside them
  Index readers = 0;  ///< nodes that read it

  /// The layer, if it is exactly an L.
  template <class L>
  const L* as() const {
    const Layer& any = *layer;
    return parent != nullptr && typeid(any) == typeid(L) ? static_cast<const L*>(&any) : nullptr;
  }
};

class Flow {
 public:
  explicit Flow(const Shape& input) { stages_.push_back({nullptr, Identity(), input}); }

  Stage* input() { return &stages_.front(); }
  Stage* append(Stage* from, AnyLayer layer, Index layers = 1);
  Stage* merge(Merge how, std::vector<Stage*> parts);

  /// The layers after `from` up to `to`.
  static Sequential path(const Stage* from, const Stage* to);

 private:
  std::deque<Stage> stages_;
  std::map<std::vector<Stage*>, Stage*> concatenations_;
  Index merged_layers_ = 0;
};

}  // namespace minicnn::detail::onnx
