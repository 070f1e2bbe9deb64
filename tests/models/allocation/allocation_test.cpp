// Counts heap allocations, by replacing operator new for this program.
#include <minicnn/minicnn.hpp>

#include <gtest/gtest.h>

#include <atomic>
#include <barrier>
#include <cstdlib>
#include <thread>

namespace {

std::atomic<std::size_t> allocations = 0;

void* allocate(std::size_t bytes, std::size_t alignment) {
  ++allocations;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, bytes) != 0) throw std::bad_alloc();
  return memory;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
void* operator new(std::size_t bytes) { return allocate(bytes, alignof(std::max_align_t)); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return allocate(bytes, static_cast<std::size_t>(alignment));
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(bytes); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
// NOLINTEND(readability-identifier-naming)

namespace minicnn {
namespace {

template <class Call>
std::size_t allocations_in(const Call& call) {
  const std::size_t before = allocations;
  call();
  return allocations - before;
}

TEST(Allocation, AWarmPredictorAllocatesNothingOnAnyNumberOfThreads) {
  constexpr int kCallers = 3;
  for (const std::string_view name : network_names()) {
    const Predictor predictor(network(name, {3, 20, 20}, 4));
    const Tensor batch = Random(1).normal({9, 3, 20, 20});
    std::vector<std::size_t> counts;
    counts.reserve(3);
    std::barrier phase(kCallers, [&]() noexcept { counts.push_back(allocations); });
    std::vector<std::jthread> callers(kCallers);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        Tensor y, one_y;
        for (int call = 0; call < 2; ++call) {
          phase.arrive_and_wait();
          predictor(batch, y);
          predictor(ConstView(batch).samples(0, 1), one_y);
        }
        phase.arrive_and_wait();
      });
    }
    callers.clear();
    EXPECT_GT(counts[1], counts[0]) << name << ": the first call must be seen to allocate";
    EXPECT_EQ(counts[2], counts[1]) << name;
  }
}

TEST(Allocation, AWarmTrainingStepAllocatesNothing) {
  for (const std::string_view name : network_names()) {
    const Sequential model = network(name, {3, 20, 20}, 4);
    const Tensor x = Random(1).normal({4, 3, 20, 20});
    const Labels labels = {0, 1, 2, 3};
    Adam optimizer(model.parameters());
    Context context;
    Tensor logits, gradient;
    const auto step = [&] {
      model.forward(x, logits, context);
      cross_entropy(logits, labels, gradient);
      model.backward_parameters(gradient, context);
      optimizer.step(context);
    };
    EXPECT_GT(allocations_in(step), 0) << name;
    EXPECT_EQ(allocations_in(step), 0) << name;
  }
}

}  // namespace
}  // namespace minicnn
