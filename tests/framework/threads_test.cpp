#include <minicnn/minicnn.hpp>

#include "support/expect.hpp"

#include <sched.h>

#include <atomic>
#include <thread>

namespace minicnn {
namespace {

constexpr Index kCostly = Index{1} << 30;

class Threads : public ::testing::Test {
  void SetUp() override { before_ = threads(); }
  void TearDown() override { set_threads(before_); }
  int before_ = 1;
};

// Every weight and statistic after two steps, and the predictions for a batch and for one image.
std::vector<float> train_briefly(std::string_view name, Index batch) {
  manual_seed(1);
  const Sequential model = network(name, {3, 33, 36}, 4);
  const Tensor x = Random(2).normal({batch, 3, 33, 36});
  Labels labels = uninitialized<std::int64_t>({batch});
  for (Index i = 0; i < batch; ++i) labels(i) = i % 4;
  Adam optimizer(model.parameters());
  Context context;
  for (int step = 0; step < 2; ++step) {
    model.backward_parameters(cross_entropy(model.forward(x, context), labels).gradient, context);
    optimizer.step(context);
  }
  const Predictor predictor(model);
  std::vector<float> all = flat(predictor(x));
  const auto append = [&](ConstView values) { all.insert(all.end(), values.begin(), values.end()); };
  const Tensor one = predictor(ConstView(x).samples(0, 1));
  append(one);
  for (const NamedParameter& each : model.state()) append(each.parameter.value());
  return all;
}

TEST_F(Threads, TheirNumberChangesNoBit) {
  for (const std::string_view name : network_names()) {
    const Index batch = name == "pointnet" ? 2 : name == "vgg" ? 3 : 10;
    set_threads(1);
    const std::vector<float> expected = train_briefly(name, batch);
    for (const int count : {2, 3, 8}) {
      set_threads(count);
      EXPECT_TRUE(train_briefly(name, batch) == expected) << name << " on " << count << " threads";
    }
  }
}

TEST_F(Threads, ParallelTasksRunsEachOnce) {
  for (const int team : {1, 2, 3}) {
    set_threads(team);
    for (Index count = 0; count < 40; ++count) {
      std::vector<int> runs(count);
      parallel_tasks(count, [&](Index task) { ++runs[task]; });
      EXPECT_EQ(runs, std::vector<int>(count, 1)) << count << " tasks on " << team << " threads";
    }
  }
}

TEST_F(Threads, ParallelForCoversEachItemOnceAndRethrows) {
  set_threads(3);
  const auto check = [] {
    std::vector<int> visits(100);
    std::atomic<int> ranges = 0;
    parallel_for(100, kCostly, [&](Index begin, Index end) {
      ++ranges;
      parallel_for(end - begin, kCostly, [&](Index from, Index to) {
        for (Index i = from; i < to; ++i) ++visits[begin + i];
      });
    });
    EXPECT_EQ(ranges, 3);
    EXPECT_THAT(visits, ::testing::Each(1));
    EXPECT_ERROR(parallel_for(3, kCostly, [](Index begin, Index) { begin == 2 ? throw Error("last") : void(); }),
                 "last");
  };
  check();
  with_waiting_team(check);
  EXPECT_ERROR(with_waiting_team([] { throw Error("first"); }), "first");
  EXPECT_ERROR(set_threads(0), "expected 1 to 1024 threads, got 0");
}

TEST_F(Threads, OneModelServesTheUsersOwnThreadsAndOpenMpRegions) {
  set_threads(2);
  const Sequential model = resnet8({3, 16, 16}, 4);
  const Predictor predictor(model);  // still cold, so the callers race to pack its weights
  const Tensor x = Random(1).normal({5, 3, 16, 16});
  const Tensor inferred = model(x);
  const Tensor predicted = Predictor(model)(x);
  Context first;
  const Tensor dx = model.backward(model.forward(x, first), first);

  std::atomic<int> right = 0;
  const auto call = [&] {
    Context own;
    right += static_cast<int>(predictor(x) == predicted && model(x) == inferred &&
                              model.backward(model.forward(x, own), own) == dx);
  };
  {
    std::vector<std::jthread> callers(4);
    for (std::jthread& caller : callers) caller = std::jthread(call);
  }
#pragma omp parallel for num_threads(3)
  for (int i = 0; i < 6; ++i) call();
  EXPECT_EQ(right, 10);
}

using ThreadsDeathTest = Threads;

TEST_F(ThreadsDeathTest, AForkedChildGivesTheSameOutput) {
  set_threads(2);
  const Sequential model = convnet({1, 28, 28}, 4);
  const Tensor x = Random(1).normal({16, 1, 28, 28});
  const Tensor expected = model(x);
  GTEST_FLAG_SET(death_test_style, "fast");  // a plain fork
  EXPECT_EXIT((alarm(60), _exit(model(x) == expected ? 0 : 1)), ::testing::ExitedWithCode(0), "");
  EXPECT_EQ(model(x), expected);
}

TEST_F(ThreadsDeathTest, OneAllowedCpuMeansOneThread) {
  cpu_set_t all, one;
  sched_getaffinity(0, sizeof all, &all);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  unsetenv("OMP_NUM_THREADS");
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // starts the program afresh, under this affinity
  EXPECT_EXIT(_exit(threads()), ::testing::ExitedWithCode(1), "");
  sched_setaffinity(0, sizeof all, &all);
}

}  // namespace
}  // namespace minicnn
