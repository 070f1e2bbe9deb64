// The layers of rearranging.hpp and scaling.hpp.
#include <minicnn/framework/testing/gtest.hpp>
#include <minicnn/layers/rearranging.hpp>
#include <minicnn/layers/scaling.hpp>

#include "support/expect.hpp"
#include "support/properties.hpp"

namespace minicnn::testing {
namespace {

using ::testing::ElementsAre;

TEST(Rearranging, PassesTheKit) {
  const Shape images{2, 3, 4, 5};
  MINICNN_EXPECT_LAYER(Reshape({-1, 6}), images);
  MINICNN_EXPECT_LAYER(Permute({0, 2, 3, 1}), images);
  MINICNN_EXPECT_LAYER(Permute({0, 3, 2, 1}), images);
  MINICNN_EXPECT_LAYER(Pad({2, -1, -1, 3, 1, -1}, {.value = 3}), images);
  for (const PadMode mode : {PadMode::reflect, PadMode::replicate, PadMode::circular}) {
    MINICNN_EXPECT_LAYER(Pad({2, 1, 0, 3}, {.mode = mode}), images);
  }
  MINICNN_EXPECT_LAYER(Normalize({1, 2, 3}, {2, 4, -1}), images);
  MINICNN_EXPECT_LAYER(ScaleShift({3}), images);
  MINICNN_EXPECT_LAYER(ScaleShift({4, 5}, {.axis = 2}), images);
  MINICNN_EXPECT_LAYER(ScaleShift(Shape{}), images);
}

TEST(Permute, AgreesWithXtensorForEveryOrder) {
  const Tensor x = counting({2, 3, 4, 5});
  std::vector<Index> order = {0, 1, 2, 3};
  do {
    EXPECT_EQ(Permute(order)(x), Tensor(xt::transpose(x, order)));
  } while (std::ranges::next_permutation(order).found);
}

TEST(Pad, FillsAsPyTorchDoes) {
  const Tensor x = counting({1, 1, 3});
  EXPECT_THAT(flat(Pad({2, 1}, {.value = 9})(x)), ElementsAre(9, 9, 1, 2, 3, 9));
  EXPECT_THAT(flat(Pad({2, 1}, {.mode = PadMode::reflect})(x)), ElementsAre(3, 2, 1, 2, 3, 2));
  EXPECT_THAT(flat(Pad({2, 1}, {.mode = PadMode::replicate})(x)), ElementsAre(1, 1, 1, 2, 3, 3));
  EXPECT_THAT(flat(Pad({2, 1}, {.mode = PadMode::circular})(x)), ElementsAre(2, 3, 1, 2, 3, 1));
  EXPECT_THAT(flat(Pad({-1, 1})(x)), ElementsAre(2, 3, 0));
}

TEST(Normalize, IsRightInBothLayoutsAroundTheVectorWidth) {
  check_property(40, [] {
    const Shape shape{pick(1, 3), pick({1, 3, 16, 17, 70}), pick(1, 5), pick(1, 9)};
    const std::vector<float> mean = flat(counting({shape[1]}, -2)), deviation = flat(counting({shape[1]}));
    const Tensor x = Random(1).normal(shape);
    Tensor expected = x;
    for (Index i = 0; i < shape.elements(); ++i) {
      const Index c = i / shape.elements_from(2) % shape[1];
      expected.data()[i] = (x.data()[i] - mean[c]) / deviation[c];
    }
    Context context;
    const Layout layout = pick_layout();
    RC_ASSERT(relative_error(run_in_layouts(Normalize(mean, deviation), x, x, context, layout, layout).y, expected) <
              kAccuracy);
  });
}

TEST(Rearranging, RefusesWhatDoesNotFit) {
  EXPECT_ERROR(Reshape({4, -1})(uninitialized({2, 6})), "Reshape to (4, -1): expected a batch of samples that fill");
  EXPECT_ERROR(Reshape({-1, -1}), "one -1");
  EXPECT_ERROR(Permute({0, 1, 1}), "each axis from 0 on once");
  EXPECT_ERROR(Pad({3, 0}, {.mode = PadMode::reflect})(uninitialized({1, 3})), "larger than the padding");
  EXPECT_ERROR(Pad({-2, -1})(uninitialized({1, 3})), "cells left");
  EXPECT_ERROR(Normalize({0}, {0}), "other than 0");
  EXPECT_ERROR(ScaleShift({3})(uninitialized({1, 2, 3})), "(3) from axis 1");
}

}  // namespace
}  // namespace minicnn::testing
