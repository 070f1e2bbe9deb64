#include <minicnn/framework/base/threads.hpp>

#include <minicnn/framework/base/detail/denormals.hpp>
#include <minicnn/framework/base/error.hpp>
#include <minicnn/framework/base/memory.hpp>

#include <hwy/cache_control.h>
#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <fstream>
#include <string>
#include <thread>
#include <utility>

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

// One parallel_for. Fixed shares keep each thread on the data that it touched last.
class Job {
 public:
  Job(Index count, Index most_parts, FunctionRef<void(Index, Index)> body)
      : count_(count), most_parts_(most_parts), body_(body) {}

  void run_share(Index thread, Index team) noexcept {
    const Index parts = std::min(team, most_parts_);
    try {
      const detail::FloatMode as_caller(float_mode_);
      if (thread < parts) body_(count_ * thread / parts, count_ * (thread + 1) / parts);
    } catch (...) {
      if (!failed_.test_and_set()) failure_ = std::current_exception();
    }
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  Index count_;
  Index most_parts_;
  FunctionRef<void(Index, Index)> body_;
  std::uint64_t float_mode_ = detail::FloatMode::current();
  std::atomic_flag failed_;
  std::exception_ptr failure_;
};

// Spins briefly, then gives way, in case the awaited thread needs this CPU.
void wait_for(const std::atomic<Index>& counter, Index value) {
  for (int spins_left = 2000; counter.load(std::memory_order_acquire) != value;) {
    if (spins_left > 0) {
      --spins_left;
      hwy::Pause();
    } else {
      std::this_thread::yield();
    }
  }
}

// Threads inside one OpenMP region, which take jobs from its first. OpenMP's own barriers make system calls.
struct WaitingTeam {
  alignas(64) std::atomic<Index> posted = 0;
  Job* job = nullptr;  // null sends the team home
  Index size = 1;
  alignas(64) std::atomic<Index> shares_done = 0;

  void post(Job* next) {
    job = next;
    posted.store(posted.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }

  void serve(Index thread) {
    for (Index round = 1; wait_for(posted, round), job != nullptr; ++round) {
      job->run_share(thread, size);
      shares_done.fetch_add(1, std::memory_order_release);
    }
  }
};

thread_local WaitingTeam* waiting_team = nullptr;  // set on a team's first thread, between jobs

}  // namespace

void set_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    throw Error("set_threads: expected 1 to " + std::to_string(kMaxThreads) + " threads, got " + std::to_string(count));
  }
  thread_count() = count;
}

int threads() { return thread_count(); }

int free_threads() {
  if (waiting_team != nullptr) return static_cast<int>(waiting_team->size);
  return omp_in_parallel() != 0 ? 1 : threads();
}

Index parallel_threshold() { return waiting_team != nullptr ? kWorkPerThread / 8 : kWorkPerThread; }

void parallel_for(Index count, Index cost, FunctionRef<void(Index, Index)> body) {
  if (count <= 0) return;
  const Index work = count * std::min(cost, kWorkPerThread);
  const int team = count < 2 || work < 2 * parallel_threshold() ? 1 : free_threads();
  if (team == 1) {
    body(0, count);
    return;
  }

  Job job(count, std::min(count, work / parallel_threshold()), body);
  if (WaitingTeam* const waiting = std::exchange(waiting_team, nullptr)) {
    waiting->post(&job);
    job.run_share(0, team);
    wait_for(waiting->shares_done, waiting->posted.load(std::memory_order_relaxed) * (team - 1));
    waiting_team = waiting;
  } else {
    // Always the whole team, even if some idle: OpenMP reuses a team only at the same size.
#pragma omp parallel num_threads(team)
    job.run_share(omp_get_thread_num(), omp_get_num_threads());
  }
  job.rethrow();
}

void with_waiting_team(FunctionRef<void()> body) {
  const int size = waiting_team != nullptr ? 1 : free_threads();
  if (size == 1) return body();
  WaitingTeam team;
  const auto whole = [&](Index, Index) { body(); };
  Job job(1, 1, whole);
#pragma omp parallel num_threads(size)
  if (omp_get_thread_num() == 0) {
    team.size = omp_get_num_threads();
    waiting_team = &team;
    job.run_share(0, 1);
    waiting_team = nullptr;
    team.post(nullptr);
  } else {
    team.serve(omp_get_thread_num());
  }
  job.rethrow();
}

void parallel_tasks(Index count, FunctionRef<void(Index)> task) {
  const auto run = [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) task(i);
  };
  const Index team = count > 1 ? free_threads() : 1;
  if (team == 1 || 4 * count < 3 * round_up(count, team)) return run(0, count);
  if (count < 3 * team) return parallel_for(count, kWorkPerThread, run);

  // A thread that finishes its share helps with the others', since cores are seldom equally fast. The first task of
  // each share and the last of all stay put, so that a thread's scratch memory stops growing after one call.
  struct Share {
    alignas(Buffer::kCacheLine) Index next;
    Index end;
  };
  Scratch scratch;
  auto* const shares = scratch.reserve<Share>(team);
  for (Index i = 0; i < team; ++i) shares[i] = {count * i / team + 1, std::min(count * (i + 1) / team, count - 1)};
  parallel_for(team, kWorkPerThread, [&](Index begin, Index end) {
    for (Index own = begin; own < end; ++own) task(count * own / team);
    if (end == team) task(count - 1);
    for (Index i = begin; i < begin + team; ++i) {
      Share& share = shares[i % team];
      const auto take = [&] { return std::atomic_ref(share.next).fetch_add(1, std::memory_order_relaxed); };
      for (Index next = take(); next < share.end; next = take()) task(next);
    }
  });
}

}  // namespace minicnn
