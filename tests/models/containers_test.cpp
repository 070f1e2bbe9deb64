#include <minicnn/minicnn.hpp>

#include "support/expect.hpp"
#include "support/properties.hpp"

namespace minicnn::testing {
namespace {

using ::testing::HasSubstr;

Index count_weights(const Layer& model) {
  Index count = 0;
  for (const Parameter& weight : model.parameters()) count += weight.shape().elements();
  return count;
}

TEST(Sequential, AnErrorNamesThePositionAndTheLayerBefore) {
  const Sequential model{Conv2D(1, 64, 3), ReLU(), MaxPool2D(2), Flatten(), Linear(3136, 128)};
  EXPECT_ERROR(model.output_shape({64, 1, 14, 14}),
               "layer 4 (Linear 3136 -> 128): expected 3136 features, got (64, 2304) from layer 3 (Flatten)");
  const Sequential nested{ReLU(), Residual(Sequential{Conv2D(3, 3, 1)})};
  EXPECT_ERROR(nested(uninitialized({1, 2, 4, 4})), "layer 1.body.0 (Conv2D 3 -> 3, 1x1): expected 3 channels");
  EXPECT_ERROR(Predictor(nested)(uninitialized({1, 2, 4, 4})),
               "layer 1.body.0 (Conv2D 3 -> 3, 1x1): expected 3 channels");
}

TEST(Sequential, AddsTheBatchAxisOnceAtItsEntry) {
  const Sequential model{BatchNorm(2), Conv2D(2, 4, 3), Flatten(), Linear(16, 3)};
  const Tensor image = Random(1).normal({2, 4, 4});
  EXPECT_EQ(Shape(model(image).shape()), Shape{3});
  EXPECT_EQ(flat(model(image)), flat(model(ConstView(image).reshaped({1, 2, 4, 4}))));
  EXPECT_EQ(Flatten().output_shape({2, 4, 4}), (Shape{2, 16}));
}

TEST(Sequential, IsBuiltInALoopAndSearchedByPositionAndType) {
  Sequential model;
  EXPECT_EQ(model(counting({2})), counting({2}));
  for (const Index width : {1, 2}) model.add(Sequential{Linear(width, width + 1), ReLU()});
  model.add("head", Linear(3, 1));
  for (const Linear* linear : model.all<Linear>()) {
    linear->weight().set(filled(linear->weight().shape(), 1));
    linear->bias().set(filled(linear->bias().shape(), 0));
  }
  EXPECT_EQ(model(Tensor{1})(0), 6);
  EXPECT_EQ(model.at<Sequential>(1).at<Linear>(0).weight(), model.parameter("1.0.weight"));
  EXPECT_EQ(model.state().back().name, "head.bias");
  EXPECT_ERROR(model.at<Conv2D>(-1), "but Linear 3 -> 1");
  EXPECT_ERROR(model.at(3), "among its 3 layers, got 3");
  EXPECT_ERROR(model.add("head", ReLU()), "'head' twice");
}

TEST(Sequential, RefusesCyclesAndEndlessNesting) {
  auto model = std::make_shared<Sequential>();
  EXPECT_ERROR(model->add(model), "its own container");
  const auto nest = [&] {
    for (int level = 0; level < 200; ++level) model = std::make_shared<Sequential>(Sequential{model});
  };
  EXPECT_ERROR(nest(), "nested at most 128 deep");
}

TEST(Parallel, MergesAndSendsGradientsBackInBothLayouts) {
  const Tensor x = counting({1, 2, 1, 2});
  const auto check = [&](const Layer& layer, const std::vector<float>& y, const std::vector<float>& dx) {
    for (const Layout layout : {Layout::row_major, Layout::channels_last}) {
      Context context;
      const Results got = run_in_layouts(layer, x, counting(layer.output_shape(x.shape())), context, layout, layout);
      EXPECT_EQ(flat(got.y), y);
      EXPECT_EQ(flat(got.dx), dx);
    }
  };
  check(Residual(ReLU()), {2, 4, 6, 8}, {2, 4, 6, 8});
  check(Parallel(Merge::add, {AdaptiveMaxPool2D(1), Identity()}), {3, 4, 7, 8}, {1, 5, 3, 11});
  check(Parallel(Merge::multiply, {Identity(), AdaptiveMaxPool2D(1)}), {2, 4, 12, 16}, {2, 9, 12, 41});
  check(Parallel(Merge::concatenate, {Identity(), ReLU()}), {1, 2, 3, 4, 1, 2, 3, 4}, {6, 8, 10, 12});
  EXPECT_ERROR(Residual(GlobalAvgPool2D())(x), "expected branches whose outputs can add, got (1, 2) and (1, 2, 1, 2)");
}

TEST(Predictor, IsACopyThatLaterChangesDoNotReach) {
  const Sequential model = lenet({1, 12, 12}, 3);
  const Tensor x = Random(1).normal({2, 1, 12, 12});
  const Tensor before = model(x);
  const Predictor predictor(model);
  model.parameter("0.weight").set(filled({6, 1, 5, 5}, 1));
  EXPECT_LT(relative_error(predictor(x), before), kAccuracy);
  EXPECT_GT(relative_error(model(x), before), 0.01);
}

TEST(Networks, HaveTheUsualSizes) {
  EXPECT_EQ(count_weights(lenet({1, 28, 28}, 10)), 61'706);
  EXPECT_EQ(count_weights(convnet({1, 28, 28}, 10)), 421'642);
  EXPECT_ERROR(network("resnet", {1, 28, 28}, 10), "resnet8");
}

TEST(Networks, TakeAnyShapeAndThePredictorAgrees) {
  for (const std::string_view name : network_names()) {
    const Sequential model = network(name, {2, 37, 18}, 7);
    for (const Index batch : {1, 11}) {
      const Tensor x = Random(1).normal({batch, 2, 37, 18});
      Context unfused({.training = false, .inspect = true});
      const Tensor expected = model.forward(x, unfused);
      EXPECT_EQ(Shape(expected.shape()), (Shape{batch, 7}));
      EXPECT_LT(relative_error(Predictor(model)(x), expected), kAccuracy) << name;
    }
  }
}

TEST(Networks, PointNetIgnoresTheOrderOfItsPoints) {
  const Sequential model = pointnet({3, 50, 1}, 5);
  const Tensor cloud = Random(1).normal({3, 50, 1});
  Tensor shuffled = cloud;
  for (Index c = 0; c < 3; ++c) {
    for (Index point = 0; point < 50; ++point) shuffled(c, point, 0) = cloud(c, (point * 13 + 7) % 50, 0);
  }
  EXPECT_EQ(model(shuffled), model(cloud));
  EXPECT_NE(model(Random(2).normal({3, 50, 1})), model(cloud));
}

TEST(Summary, ListsShapesParametersAndMultiplications) {
  const Sequential model{Conv2D(1, 8, 3), Sequential{Flatten(), Linear(288, 10)}};
  EXPECT_EQ(summary(model, {1, 1, 8, 8}),
            "position  layer               output        parameters  multiplications\n"
            "0         Conv2D 1 -> 8, 3x3  (1, 8, 6, 6)          80            2,592\n"
            "1         Sequential          (1, 10)\n"
            "1.0         Flatten           (1, 288)               0                0\n"
            "1.1         Linear 288 -> 10  (1, 10)            2,890            2,880\n"
            "          total               (1, 10)            2,970            5,472\n");
}

TEST(Profile, NamesTheFusedSteps) {
  const Profile profile;
  Sequential{Conv2D(1, 8, 3), ReLU()}(filled({1, 8, 8}, 1));
  ASSERT_EQ(profile.entries().size(), 2);
  EXPECT_THAT(profile.entries()[1].step, HasSubstr("3x3 + ReLU"));
  EXPECT_EQ(profile.entries()[1].sample, (Shape{1, 8, 8}));
}

}  // namespace
}  // namespace minicnn::testing
