#pragma once

#include <span>

namespace minicnn {

/// The processes that train one model together, as one of them sees it. MpiCluster is the usual one.
class Cluster {
 public:
  virtual ~Cluster() = default;

  /// From 0. Rank 0 writes the files and the log.
  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Replaces each value with its sum over all ranks, the same bits on each. Every rank must call it.
  virtual void sum(std::span<float> values) const = 0;
};

}  // namespace minicnn
