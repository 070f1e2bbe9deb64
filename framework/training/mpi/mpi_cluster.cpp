// MPI's default error handler ends the job, so no call here returns a failure.
#include <minicnn/framework/training/mpi/mpi_cluster.hpp>

#include <mpi.h>

#include <algorithm>
#include <exception>

namespace minicnn {

MpiCluster::MpiCluster() {
  int running = 0, thread_level = 0;
  MPI_Initialized(&running);
  started_mpi_ = running == 0;
  if (started_mpi_) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &thread_level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_size(machine, &local_size_);
  MPI_Comm_free(&machine);
}

MpiCluster::~MpiCluster() {
  if (started_mpi_ && std::uncaught_exceptions() == 0) MPI_Finalize();
}

void MpiCluster::sum(std::span<float> values) const {
  constexpr std::size_t kMostAtOnce = std::size_t{1} << 28U;  // counts are ints
  for (std::size_t first = 0; first < values.size(); first += kMostAtOnce) {
    const auto count = static_cast<int>(std::min(kMostAtOnce, values.size() - first));
    MPI_Allreduce(MPI_IN_PLACE, &values[first], count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }
}

}  // namespace minicnn
