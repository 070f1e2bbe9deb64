// The optional target minicnn::mpi.
#pragma once

#include <minicnn/framework/training/cluster.hpp>

namespace minicnn {

/// The processes that mpirun started. Make one, on the main thread. It starts MPI, unless the program has, and then
/// ends it too. If an exception destroys it, it leaves MPI open, so that mpirun ends the ranks that wait for this one.
class MpiCluster : public Cluster {
 public:
  MpiCluster();
  ~MpiCluster() override;
  MpiCluster(const MpiCluster&) = delete;
  MpiCluster& operator=(const MpiCluster&) = delete;

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  void sum(std::span<float> values) const override;

  /// The ranks on this machine, which share its cores.
  int local_size() const { return local_size_; }

 private:
  int rank_ = 0;
  int size_ = 1;
  int local_size_ = 1;
  bool started_mpi_ = false;
};

}  // namespace minicnn
