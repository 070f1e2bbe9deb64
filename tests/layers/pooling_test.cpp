#include <minicnn/layers/layers.hpp>

#include "support/expect.hpp"

namespace minicnn {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::IsNan;
using ::testing::Pointwise;

TEST(MaxPoolFunction, TakesTheMaximumOfEachWindow) {
  EXPECT_EQ(max_pool_2d(counting({1, 4, 4}), 2, 2), (Tensor{{{6, 8}, {14, 16}}}));
}

TEST(MaxPoolFunction, AStrideAboveTheKernelSkipsCells) {
  EXPECT_EQ(max_pool_2d(counting({1, 5, 5}, 0), 2, 3), (Tensor{{{6, 9}, {21, 24}}}));
}

TEST(MaxPoolFunction, AConstantStaysConstant) {
  EXPECT_EQ(max_pool_2d(filled({2, 7, 9}, -3), 3, 2), filled({2, 3, 4}, -3));
}

TEST(MaxPoolFunction, KernelAndStrideOneIsTheIdentity) {
  const Tensor x = Random(1).normal({3, 5, 11});
  EXPECT_EQ(max_pool_2d(x, 1, 1), x);
}

TEST(MaxPoolFunction, ChannelsAndSamplesNeverMix) {
  EXPECT_THAT(flat(max_pool_2d(counting({2, 2, 2, 2}), 2)), ElementsAre(4, 8, 12, 16));
}

TEST(MaxPoolFunction, ViewsAreReadThroughTheirStrides) {
  const Tensor x = counting({1, 4, 4}, 0);
  EXPECT_THAT(flat(max_pool_2d(xt::transpose(x, {0, 2, 1}), 2)), ElementsAre(5, 13, 7, 15));
  EXPECT_THAT(flat(max_pool_2d(xt::view(x, xt::all(), xt::range(2, 4)), 2)), ElementsAre(13, 15));
  const xt::xarray<float, xt::layout_type::column_major> by_columns = x;
  EXPECT_THAT(flat(max_pool_2d(by_columns, 2)), ElementsAre(5, 7, 13, 15));
  EXPECT_THAT(flat(MaxPool2D(2)(by_columns)), ElementsAre(5, 7, 13, 15));
  EXPECT_THAT(flat(MaxPool2D(2)(xt::view(x, xt::all(), xt::range(2, 4)))), ElementsAre(13, 15));
}

TEST(MaxPoolFunction, MayWriteOverItsInput) {
  Tensor x = counting({1, 4, 4});
  max_pool_2d(x, {.kernel = 2}, x);
  EXPECT_THAT(flat(x), ElementsAre(6, 8, 14, 16));
}

TEST(MaxPoolFunction, KeepsTheBitsOfDenormalsAndLargeIntegers) {
  EXPECT_THAT(flat(MaxPool2D(2)(Tensor{{{1e-41F, 3e-41F}, {2e-41F, 0}}})), ElementsAre(3e-41F));
  constexpr std::int64_t kLarge = std::numeric_limits<std::int64_t>::max();
  const Indices x = {{{kLarge - 2, kLarge}, {kLarge - 1, kLarge - 5}}};
  EXPECT_THAT(flat(max_pool_2d(x, 2)), ElementsAre(kLarge));
  EXPECT_THAT(flat(avg_pool_2d(x, 2)), ElementsAre(kLarge - 2));
}

TEST(MaxPool, NanPropagatesWithTheLastIndex) {
  const auto one = max_pool_2d_with_indices(Tensor{{{1, kNan}, {3, 2}}}, 2);
  EXPECT_THAT(flat(one.values), ElementsAre(IsNan()));
  EXPECT_THAT(flat(one.indices), ElementsAre(1));
  EXPECT_THAT(flat(max_pool_2d_with_indices(Tensor{{{kNan, 5}, {kNan, 2}}}, 2).indices), ElementsAre(2));
}

TEST(MaxPool, MinusInfinityHasAWinner) {
  const auto [values, indices] = max_pool_2d_with_indices(filled({1, 4, 4}, -kInfinity), 2);
  EXPECT_THAT(flat(values), Each(-kInfinity));
  EXPECT_THAT(flat(indices), ElementsAre(0, 2, 8, 10));
}

TEST(MaxPool, OnlyTheFirstOfATieGetsTheGradient) {
  Context context;
  const MaxPool2D pool(2);
  pool.forward(Tensor{{{1, 2}, {2, 2}}}, context);
  EXPECT_THAT(flat(pool.backward(filled({1, 1, 1}, 1), context)), ElementsAre(0, 1, 0, 0));
}

TEST(MaxPool, PaddingNeverWins) {
  const Tensor x = {{{-1, -2}, {-3, -4}}};
  const auto [values, indices] = max_pool_2d_with_indices(x, {.kernel = 2, .padding = 1});
  EXPECT_EQ(values, x);
  EXPECT_THAT(flat(indices), ElementsAre(0, 1, 2, 3));
}

TEST(MaxPool, CeilModeDropsAWindowOfPadding) {
  EXPECT_EQ(max_pool_2d(counting({1, 5, 5}), {.kernel = 2, .padding = 1, .ceil_mode = true}),
            (Tensor{{{1, 3, 5}, {11, 13, 15}, {21, 23, 25}}}));
}

TEST(MaxPool, OverlappingWindowsAddTheirGradients) {
  Context context;
  const MaxPool2D pool(2, 1);
  pool.forward(Tensor{{{1, 2, 3}, {4, 9, 5}, {6, 7, 8}}}, context);
  EXPECT_THAT(flat(pool.backward(counting({1, 2, 2}), context)), ElementsAre(0, 0, 0, 0, 10, 0, 0, 0, 0));
}

TEST(MaxPool, AnArgmaxPast255DoesNotWrap) {
  EXPECT_THAT(flat(max_pool_2d_with_indices(counting({1, 17, 17}), 17).indices), ElementsAre(288));
}

TEST(AvgPool, TheOverhangIsNotInTheDivisor) {
  EXPECT_THAT(flat(avg_pool_2d(counting({1, 4, 4}), {.kernel = 3, .stride = 2, .padding = 1, .ceil_mode = true})),
              Pointwise(FloatEq(), std::vector<float>{14.F / 9, 30.F / 9, 2, 57.F / 9, 11, 6, 4.5, 7.5, 4}));
}

TEST(AvgPool, CountsPaddingUnlessToldNotTo) {
  const Tensor x = counting({1, 2, 2});
  EXPECT_THAT(flat(AvgPool2D({.kernel = 3, .stride = 1, .padding = 1})(x)), Each(FloatEq(10.F / 9)));
  EXPECT_THAT(flat(AvgPool2D({.kernel = 3, .stride = 1, .padding = 1, .count_include_pad = false})(x)), Each(2.5));
}

TEST(AdaptivePool, BinsOverlapAndRepeat) {
  EXPECT_THAT(flat(AdaptiveAvgPool2D({1, 3})(counting({1, 1, 5}))), ElementsAre(1.5, 3, 4.5));
  EXPECT_THAT(flat(AdaptiveAvgPool2D({1, 3})(counting({1, 1, 2}))), ElementsAre(1, 1.5, 2));
}

TEST(GlobalPool, DropsTheSpatialAxes) {
  EXPECT_EQ(GlobalMaxPool2D()(counting({2, 2, 1, 3})), (Tensor{{3, 6}, {9, 12}}));
  EXPECT_EQ(GlobalAvgPool2D()(counting({2, 1, 3})), (Tensor{2, 5}));
}

TEST(Pooling, BadInputNamesTheLayerWhatArrivedAndWhatWasExpected) {
  EXPECT_ERROR(MaxPool2D(0), "MaxPool2D: expected a kernel of at least 1 and at most 16777216, got 0");
  EXPECT_ERROR(AvgPool2D(2, -1), "AvgPool2D: expected a stride of at least 1");
  EXPECT_ERROR(MaxPool2D({.kernel = 2, .padding = -1}), "expected a padding of at least 0");
  EXPECT_ERROR(MaxPool2D({.stride = 2}), "expected a kernel size, got none");
  EXPECT_ERROR(AdaptiveMaxPool2D(0), "AdaptiveMaxPool2D: expected a size of at least 1");
  EXPECT_ERROR(MaxPool2D(2)(counting({4, 4})),
               "MaxPool2D 2x2: expected images (N, C, H, W) or one image (C, H, W), got (4, 4)");
  EXPECT_ERROR(max_pool_2d(counting({4, 4}), 2), "max_pool_2d: expected images");
  // C++ division rounds -1 / 2 to zero, which would leave one window.
  EXPECT_ERROR(max_pool_2d(counting({1, 1, 1}), 2, 2), "expected an input that holds a window of 2x2");
  EXPECT_ERROR(max_pool_2d(counting({1, 2, 2}), {.kernel = 2, .stride = 1, .padding = 1, .dilation = 3}),
               "only padding");
  EXPECT_ERROR(AvgPool2D({.kernel = 2, .padding = 2})(counting({1, 4, 4})), "only padding");
  EXPECT_ERROR(MaxPool2D(1)(uninitialized({0, 1, 2, 2})), "expected at least one element");
  EXPECT_ERROR(MaxPool2D(1).output_shape({1, 1, 1 << 16, 1 << 16}), "fewer than 2^31 cells");
}

template <class Pool>
concept TakesABarePair = requires { Pool({2, 3}); };
static_assert(!TakesABarePair<MaxPool2D> && !TakesABarePair<AvgPool2D>, "it would read as kernel 2, stride 3");

}  // namespace
}  // namespace minicnn
