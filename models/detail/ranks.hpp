// Keeping the copies of a model equal across the ranks of a cluster. Without a cluster, there is one rank.
#pragma once

#include <minicnn/framework/layer.hpp>
#include <minicnn/framework/training/cluster.hpp>

namespace minicnn::detail {

class Ranks {
 public:
  Ranks(const Cluster* cluster, const Layer& model);

  Index rank() const { return cluster_ != nullptr ? cluster_->rank() : 0; }
  Index size() const { return cluster_ != nullptr ? cluster_->size() : 1; }

  /// Where this rank's share of `count` items begins and ends.
  std::pair<Index, Index> share(Index count) const { return {count * rank() / size(), count * (rank() + 1) / size()}; }

  void sum(std::span<float> values) const;

  /// Whether all ranks have the same `digest`. Each gets the same answer.
  bool agree(std::uint64_t digest) const;

  /// Gives every rank the model of rank 0.
  void copy_first_model();

  /// In one exchange: sums `figures` and the pending gradients, and applies and averages the running statistics.
  void merge_step(Context& context, std::span<float> figures);

 private:
  void sum_parts();

  const Cluster* cluster_;
  std::vector<Parameter> tensors_;  // the model's state, each once
  std::vector<std::uint64_t> versions_;
  std::vector<View> parts_;
  Buffer packed_;
};

}  // namespace minicnn::detail
