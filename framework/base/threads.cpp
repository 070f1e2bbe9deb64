#include <minicnn/framework/base/threads.hpp>

#include <minicnn/framework/base/detail/denormals.hpp>
#include <minicnn/framework/base/error.hpp>

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <fstream>
#include <string>

namespace minicnn {
namespace {

constexpr int kMaxThreads = 1024;
// Waking the team takes about as long as touching this many floats twice over.
constexpr Index kWorkPerThread = 16384;

// OpenMP reads the affinity mask but not a container's CPU quota (cgroup v2, then v1; no limit reads as no number).
int cpu_quota() {
  Index quota = 0;
  Index period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return kMaxThreads;
  return static_cast<int>(std::min<Index>(divide_up(quota, period), kMaxThreads));
}

std::atomic<int>& thread_count() {
  static std::atomic<int> count = [] {
#ifndef KMP_VERSION_MAJOR
    // libgomp's threads do not survive a fork, and the child would wait for them forever.
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif
    return std::min(omp_get_max_threads(), cpu_quota());
  }();
  return count;
}

int free_threads() { return omp_in_parallel() != 0 ? 1 : threads(); }

}  // namespace

void set_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    throw Error("set_threads: expected 1 to " + std::to_string(kMaxThreads) + " threads, got " + std::to_string(count));
  }
  thread_count() = count;
}

int threads() { return thread_count(); }

void parallel_for(Index count, Index cost, FunctionRef<void(Index, Index)> body) {
  if (count <= 0) return;
  const Index worthwhile = std::min(count, count * std::min(cost, kWorkPerThread) / kWorkPerThread);
  const int team = worthwhile < 2 ? 1 : free_threads();
  if (team == 1) {
    body(0, count);
    return;
  }

  const std::uint64_t float_mode = detail::FloatMode::current();
  std::exception_ptr failure;
  // Always the whole team, even if some idle: OpenMP reuses a team only at the same size. Fixed shares
  // keep each thread on the data that it touched last.
#pragma omp parallel num_threads(team)
  {
    const Index parts = std::min<Index>(omp_get_num_threads(), worthwhile);
    const Index part = omp_get_thread_num();
    try {
      const detail::FloatMode as_caller(float_mode);
      if (part < parts) body(count * part / parts, count * (part + 1) / parts);
    } catch (...) {
#pragma omp critical(minicnn_failure)
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void parallel_tasks(Index count, FunctionRef<void(Index)> task) {
  const auto run = [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) task(i);
  };
  const bool evenly_busy = count > 1 && 4 * count >= 3 * round_up(count, free_threads());
  parallel_for(count, evenly_busy ? kWorkPerThread : 0, run);
}

}  // namespace minicnn
