#pragma once

#include <minicnn/framework/base/function_ref.hpp>
#include <minicnn/framework/base/index.hpp>

namespace minicnn {

/// Sets how many threads a call may use, from 1 to 1024. Results do not depend on it.
void set_threads(int count);

/// By default the CPUs that this process may use: its affinity, its container's quota and OMP_NUM_THREADS.
int threads();

/// The threads that a parallel_for started here would get: 1 inside another parallel region.
int free_threads();

/// The work, in parallel_for's units, that repays giving a share to another thread.
Index parallel_threshold();

/// Splits [0, count) into ranges and calls `body(begin, end)` on each, in parallel.
///
/// `cost` is the rough work per item, in floats touched: a job too small to repay waking the threads stays
/// on the caller's, as does one started inside another parallel region. The ranges depend on the thread
/// count, so never sum across a range. An exception from `body` is rethrown to the caller.
void parallel_for(Index count, Index cost, FunctionRef<void(Index begin, Index end)> body);

/// Calls `task(i)` for each i in [0, count), for large tasks that are alike but for the last. With too few
/// tasks to keep the threads evenly busy, they run one after another and their inner loops get the threads.
void parallel_tasks(Index count, FunctionRef<void(Index)> task);

/// Runs `body` on the calling thread while the others wait close by, which makes each parallel_for inside it
/// start about ten times sooner. For a run of many short jobs.
void with_waiting_team(FunctionRef<void()> body);

}  // namespace minicnn
