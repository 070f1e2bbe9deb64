// Conv2D, Linear and BatchNorm on values that can be worked out by hand.
#include <minicnn/framework/base/detail/denormals.hpp>
#include <minicnn/layers/layers.hpp>

#include "support/expect.hpp"

namespace minicnn {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;

Conv2D conv_with(const Tensor& weight, ConvOptions options) {
  const Shape shape = weight.shape();
  options.kernel = {shape[2], shape[3]};
  options.bias = false;
  Conv2D conv(shape[1] * options.groups, shape[0], options);
  conv.weight().set(weight);
  return conv;
}

TEST(Conv2D, StridedSamePadsAtTheEnd) {
  EXPECT_EQ(conv_with(filled({1, 1, 3, 3}, 1), {.stride = 2, .padding = same})(counting({1, 4, 4})),
            (Tensor{{{54, 45}, {72, 54}}}));
}

TEST(Conv2D, AnEvenKernelIsNeitherFlippedNorPaddedInFront) {
  EXPECT_THAT(flat(conv_with(Tensor{{{{1, 10}}}}, {.padding = same})(counting({1, 1, 4}))), ElementsAre(21, 32, 43, 4));
}

TEST(Conv2D, SameCountsDilation) {
  EXPECT_THAT(flat(conv_with(filled({1, 1, 1, 3}, 1), {.padding = same, .dilation = 2})(counting({1, 1, 5}))),
              ElementsAre(4, 6, 9, 6, 8));
}

TEST(Conv2D, DepthwiseWeightGradientAtEveryChannelCount) {
  for (Index channels = 1; channels <= 40; ++channels) {
    const Conv2D conv = conv_with(filled({channels, 1, 3, 3}, 1), {.stride = 2, .padding = 1, .groups = channels});
    Context context;
    conv.backward_parameters(filled(conv.forward(filled({1, channels, 6, 6}, 1), context).shape(), 1), context);
    const float* const gradient = context.gradient(conv.weight()).data();
    for (Index c = 0; c < channels; ++c) {
      EXPECT_THAT(std::vector(gradient + 9 * c, gradient + 9 * c + 9), ElementsAre(4, 6, 6, 6, 9, 9, 6, 9, 9));
    }
  }
}

TEST(Conv2D, GroupedGradients) {
  const Conv2D conv = conv_with(counting({4, 1, 1, 1}), {.groups = 2});
  Context context;
  conv.forward(counting({2, 2, 1, 1}), context);
  EXPECT_THAT(flat(conv.backward(counting({2, 4, 1, 1}), context)), ElementsAre(5, 25, 17, 53));
  EXPECT_THAT(flat(context.gradient(conv.weight())), ElementsAre(16, 20, 34, 40));
}

TEST(Conv2D, StartsWithinOneOverTheRootOfItsFanIn) {
  const Conv2D conv(8, 128, {.kernel = {2, 4}, .groups = 2});  // 32 inputs per filter
  for (const Parameter& parameter : conv.parameters()) {
    const auto [low, high] = std::ranges::minmax(flat(parameter.value()));
    EXPECT_NEAR(-low, 0.9 / std::sqrt(32), 0.1 / std::sqrt(32));
    EXPECT_NEAR(high, 0.9 / std::sqrt(32), 0.1 / std::sqrt(32));
  }
}

TEST(Weighted, DenormalsAreFlushedAndTheCallersModeIsRestored) {
  constexpr std::uint64_t kFlush = detail::FloatMode::kFlushBits;
  if (kFlush == 0) GTEST_SKIP() << "this CPU has no known way to flush denormals";
  const Conv2D conv = conv_with(filled({16, 16, 1, 1}, 1e-40F), {});
  const Linear linear(64, 64, {.bias = false});
  linear.weight().set(filled({64, 64}, 1e-40F));
  EXPECT_THAT(flat(conv(filled({8, 16, 32, 32}, 1e10F))), Each(0));  // large enough for every thread
  EXPECT_THAT(flat(linear(filled({512, 64}, 1e10F))), Each(0));
  EXPECT_EQ(detail::FloatMode::current() & kFlush, 0);
  EXPECT_THAT(flat(AvgPool2D(1)(filled({8, 16, 32, 32}, 1e-40F))), Each(1e-40F));  // and so is the workers'
}

TEST(Linear, WorksOnTheLastAxisOfAnyRank) {
  const Linear linear(2, 1);
  linear.weight().set(Tensor{{1, 10}});
  linear.bias().set(Tensor{100});
  EXPECT_EQ(linear(counting({2})), (Tensor{121}));
  EXPECT_THAT(flat(linear(counting({1, 2, 2}))), ElementsAre(121, 143));
}

TEST(ReLU, PassesInfinityAndNan) {
  Context context;
  const ReLU relu;
  EXPECT_THAT(flat(relu.forward(Tensor{-kInfinity, 0, 2, kInfinity, kNan}, context)),
              ElementsAre(0, 0, 2, kInfinity, ::testing::IsNan()));
  EXPECT_THAT(flat(relu.backward(filled({5}, 1), context)), ElementsAre(0, 0, 1, 1, 1));
}

TEST(BatchNorm, ALargeMeanDoesNotCancelTheVariance) {
  Context context;
  EXPECT_THAT(flat(BatchNorm(1).forward(counting({4, 1}, 10000), context)),
              Pointwise(FloatNear(1e-5F), std::vector<float>{-1.341635F, -0.447212F, 0.447212F, 1.341635F}));
}

TEST(BatchNorm, RunningVarianceIsUnbiasedAndMovesAtTheStep) {
  const BatchNorm norm(1);
  Context context;
  norm.forward(counting({4, 1}), context);
  EXPECT_EQ(norm.running_mean().value()(0), 0);
  context.apply_statistics();
  EXPECT_FLOAT_EQ(norm.running_mean().value()(0), 0.25);
  EXPECT_FLOAT_EQ(norm.running_var().value()(0), 16.F / 15);
  EXPECT_NEAR(norm(filled({1, 1}, 1))(0, 0), 0.7262, 1e-4);
}

TEST(BatchNorm, TwoBatchesBeforeAStepBothCount) {
  const BatchNorm norm(1);
  Context context;
  norm.forward(filled({2, 1}, 10), context);
  norm.forward(filled({2, 1}, 20), context);
  context.apply_statistics();
  EXPECT_FLOAT_EQ(norm.running_mean().value()(0), 2.9F);
  EXPECT_EQ(norm.parameter("num_batches_tracked").data()[0], 2);
}

TEST(BatchNorm, FrozenStatisticsAreUsedInTraining) {
  const BatchNorm norm(1, {.epsilon = 0});
  norm.running_mean().freeze();
  Context context;
  EXPECT_THAT(flat(norm.forward(counting({3, 1}), context)), ElementsAre(1, 2, 3));
  context.apply_statistics();
  EXPECT_EQ(norm.running_var().value()(0), 1);
}

TEST(Weighted, BadInputNamesTheLayerWhatArrivedAndWhatWasExpected) {
  Context context;
  EXPECT_ERROR(Conv2D(6, 8, {.kernel = 3, .groups = 4}), "Conv2D: expected groups that divide 6 and 8 channels, got 4");
  EXPECT_ERROR(Conv2D(0, 8, 3), "Conv2D: expected at least 1 channel");
  EXPECT_ERROR(Conv2D(1, 8, {.kernel = 3, .stride = 0}), "Conv2D: expected a stride of at least 1");
  EXPECT_ERROR(Conv2D(2, 8, 3)(uninitialized({1, 3, 8, 8})),
               "Conv2D 2 -> 8, 3x3: expected 2 channels, got (1, 3, 8, 8)");
  EXPECT_ERROR(Conv2D(1, 8, 5)(uninitialized({1, 4, 8})), "expected an input that holds a window of 5x5");
  EXPECT_ERROR(Conv2D(Index{1} << 40, Index{1} << 40, 3), "at most 2^40 elements");
  EXPECT_ERROR(ConvTranspose2D(1, 1, {.kernel = 2, .output_padding = 1}), "expected an output padding");
  EXPECT_ERROR(Linear(3, 2)(uninitialized({5, 4})), "Linear 3 -> 2: expected 3 features, got (5, 4)");
  EXPECT_ERROR(Linear(3, 2).weight().set(uninitialized({3, 2})), "expected values of shape (2, 3), got (3, 2)");
  EXPECT_ERROR(BatchNorm(3).forward(uninitialized({1, 3, 1, 1}), context), "expected more than 1 value per channel");
}

}  // namespace
}  // namespace minicnn
