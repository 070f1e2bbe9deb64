// Starts itself again under mpirun, as two ranks on this machine.
#include <minicnn/framework/training/mpi/mpi_cluster.hpp>
#include <minicnn/layers/layers.hpp>
#include <minicnn/models/trainer.hpp>
#include <support/expect.hpp>
#include <support/stripes.hpp>

#include <unistd.h>

namespace minicnn {
namespace {

using testing::numbers_of;
using testing::stripes;

const Cluster* two_ranks = nullptr;

Sequential plain_model() {
  manual_seed(1);
  return {Conv2D(1, 4, 3), Tanh(), Flatten(), Linear(144, 3)};
}

Sequential noisy_model(std::uint64_t seed) {
  manual_seed(seed);
  return {Conv2D(1, 4, 3), BatchNorm(4), ReLU(), Flatten(), Dropout(0.2F), Linear(144, 3)};
}

std::vector<float> of_first_rank(std::vector<float> values) {
  if (two_ranks->rank() != 0) std::ranges::fill(values, 0.0F);
  two_ranks->sum(values);
  return values;
}

TEST(TwoRanks, MatchOneAtTheDoubledBatch) {
  const ArrayDataset data = stripes(100);  // 91 to train on, so the last batch is odd
  TrainOptions options{.epochs = 3,
                       .batch_size = 16,
                       .class_weights = {1, 3, 0.5F},
                       .clip_norm = 1,
                       .augmentation = {.flip = true, .crop = 1},
                       .log = nullptr};
  const Sequential alone = plain_model(), together = plain_model();
  const History expected = Trainer(options).fit(alone, data);
  options.batch_size = 8;
  options.cluster = two_ranks;
  const History history = Trainer(options).fit(together, data);
  EXPECT_THAT(numbers_of(together), ::testing::Pointwise(::testing::FloatNear(1e-5F), numbers_of(alone)));
  EXPECT_NEAR(history.epochs[2].train.loss, expected.epochs[2].train.loss, 1e-5);
  EXPECT_NEAR(history.epochs[2].validation->loss, expected.epochs[2].validation->loss, 1e-5);
}

TEST(TwoRanks, EndEqualWithBatchNormAndDropoutAndResumeExactly) {
  const ArrayDataset data = stripes(100);
  TrainOptions options{.epochs = 2, .batch_size = 8, .log = nullptr, .cluster = two_ranks};
  const Sequential unbroken = noisy_model(two_ranks->rank()), resumed = noisy_model(7);
  Trainer(options).fit(unbroken, data);
  EXPECT_EQ(numbers_of(unbroken), of_first_rank(numbers_of(unbroken)));

  options.checkpoint = std::filesystem::temp_directory_path() / ("minicnn-ranks-" + std::to_string(getppid()));
  options.after_step = [](const StepResult& at) { return two_ranks->rank() == 0 || at.step != 8; };
  EXPECT_EQ(Trainer(options).fit(noisy_model(0), data).ending, History::Ending::interrupted);
  of_first_rank({0});  // waits for the checkpoint
  options.resume = true;
  Trainer(options).fit(resumed, data);
  EXPECT_EQ(numbers_of(resumed), numbers_of(unbroken));
  if (two_ranks->rank() == 0) std::filesystem::remove(options.checkpoint);
}

TEST(TwoRanks, RefuseDifferentData) {
  EXPECT_ERROR(Trainer({.cluster = two_ranks}).fit(plain_model(), stripes(30 + two_ranks->rank())), "on every rank");
}

}  // namespace
}  // namespace minicnn

int main(int argc, char** argv) {
  if (std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr && std::getenv("PMI_SIZE") == nullptr) {
    execlp("env", "env", "OMPI_MCA_btl=self,vader", "OMPI_MCA_oob_tcp_if_include=lo", "OMPI_ALLOW_RUN_AS_ROOT=1",
           "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", "OMPI_MCA_rmaps_base_oversubscribe=1", "OMP_NUM_THREADS=1",
           "ASAN_OPTIONS=detect_leaks=0",  // Open MPI does not free all that it allocates
           "mpirun", "-n", "2", "--bind-to", "none", argv[0], nullptr);
    return 1;
  }
  const minicnn::MpiCluster cluster;
  minicnn::two_ranks = &cluster;
  ::testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS() == 0 && cluster.size() == 2 ? 0 : 1;
}
