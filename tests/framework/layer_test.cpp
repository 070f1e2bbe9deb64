// What Layer, Context and Parameter promise, whichever layers are used.
#include <minicnn/minicnn.hpp>

#include "support/expect.hpp"

namespace minicnn {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

Linear doubling() {
  Linear linear(1, 1, {.bias = false});
  linear.weight().set(filled({1, 1}, 2));
  return linear;
}

Sequential small_cnn() { return {Conv2D(2, 4, 3), BatchNorm(4), ReLU(), MaxPool2D(2), Flatten(), Linear(16, 3)}; }

TEST(Layer, OneLayerCanStandTwice) {
  const Linear linear = doubling();
  const Sequential model{linear, linear};
  Context context;
  EXPECT_EQ(model.forward(Tensor{3}, context)(0), 12);
  EXPECT_EQ(model.backward(Tensor{1}, context)(0), 4);
  EXPECT_EQ(context.gradient(linear.weight())(0, 0), 12);
  EXPECT_EQ(model.parameters().size(), 1);
  SGD(model.parameters(), {.learning_rate = 0.125F}).step(context);
  EXPECT_EQ(linear.weight().data()[0], 0.5);
}

TEST(Layer, ACloneIsDeepAndKeepsTiedWeightsTied) {
  const Linear linear = doubling();
  const Sequential copy = Sequential{linear, Sequential{linear}}.clone();
  copy.parameter("0.weight").set(filled({1, 1}, 3));
  EXPECT_EQ(copy(Tensor{1})(0), 9);
  EXPECT_EQ(linear(Tensor{1})(0), 2);
  static_assert(!std::is_copy_constructible_v<Sequential> && !std::is_copy_assignable_v<Parallel>);
}

TEST(Layer, MovingAModelOrAContextKeepsThePendingPass) {
  Sequential model{doubling()};
  Context context;
  model.forward(Tensor{3}, context);
  const Sequential moved_model = std::move(model);
  Context moved_context = std::move(context);
  moved_model.backward_parameters(Tensor{1}, moved_context);
  EXPECT_EQ(moved_context.gradient(moved_model.parameter("0.weight"))(0, 0), 3);
}

TEST(Layer, BackwardDoesNotReadTheCallersTensorsAgain) {
  const Sequential model{doubling(), ReLU()};
  Context context;
  Tensor x = {3}, y;
  model.forward(x, y, context);
  x(0) = y(0) = -100;
  model.backward_parameters(Tensor{1}, context);
  EXPECT_EQ(context.gradient(model.parameter("0.weight"))(0, 0), 3);
}

TEST(Layer, BackwardOutOfTurnIsAnError) {
  const Linear linear = doubling();
  Context context;
  EXPECT_ERROR(linear.backward(Tensor{1}, context), "Linear 1 -> 1, no bias: expected a forward pass of this layer");
  linear.forward(Tensor{3}, context);
  EXPECT_ERROR(doubling().backward(Tensor{1}, context), "expected a forward pass of this layer");
  EXPECT_ERROR(linear.backward(counting({2}), context), "expected dy of the output's shape (1), got (2)");
  EXPECT_EQ(linear.backward(Tensor{1}, context)(0), 2);  // the refused calls used nothing up
  EXPECT_ERROR(linear.backward(Tensor{1}, context), "none since the last");
  linear.forward(Tensor{3}, context);
  linear.weight().edit()[0] = 5;
  EXPECT_ERROR(linear.backward(Tensor{1}, context), "got changed ones");
}

TEST(Layer, AFailedForwardPassLeavesNothingForBackward) {
  const BatchNorm norm(1);
  Context context;
  norm.forward(counting({2, 1}), context);
  EXPECT_ERROR(norm.forward(counting({1, 1}), context), "more than 1 value");
  EXPECT_ERROR(norm.backward(counting({1, 1}), context), "expected a forward pass");
}

TEST(Layer, TheCallersBufferMustFitAndBeApart) {
  Tensor x = counting({1, 1, 2, 2});
  Tensor wrong = uninitialized({1, 1, 3, 3});
  EXPECT_ERROR(ReLU()(x, View(wrong)), "expected a buffer of shape (1, 1, 2, 2)");
  EXPECT_ERROR(MaxPool2D(2)(x, x), "overlaps");
  EXPECT_EQ(x, counting({1, 1, 2, 2}));
}

TEST(Layer, TakesAndGivesChannelsLastArrays) {
  const Tensor pixels = counting({1, 2, 2, 3});  // (N, H, W, C)
  Tensor pooled = uninitialized({1, 1, 2, 3});
  MaxPool2D({.kernel = {2, 1}})(channels_last(pixels), channels_last(pooled));
  EXPECT_THAT(flat(pooled), ElementsAre(7, 8, 9, 10, 11, 12));
}

TEST(Context, ServesBatchesOfChangingSize) {
  const Sequential model = small_cnn();
  Context reused;
  for (const Index batch : {4, 1, 5}) {
    const Tensor x = Random(batch).normal({batch, 2, 6, 6});
    const Tensor dy = Random(batch).normal({batch, 3});
    Context fresh;
    EXPECT_EQ(model.forward(x, reused), model.forward(x, fresh));
    EXPECT_EQ(model.backward(dy, reused), model.backward(dy, fresh));
    for (const Parameter& weight : model.parameters()) EXPECT_EQ(reused.gradient(weight), fresh.gradient(weight));
    reused.clear();
  }
}

TEST(Context, AddsUpGradientsAndServesSeveralModels) {
  const Linear encoder = doubling();
  const Linear decoder = doubling();
  Context context;
  for (int pass = 0; pass < 2; ++pass) {
    decoder.forward(encoder.forward(Tensor{3}, context), context);
    encoder.backward_parameters(decoder.backward(Tensor{1}, context), context);
  }
  EXPECT_EQ(context.gradient(encoder.weight())(0, 0), 12);
}

TEST(Context, FrozenParametersGetNoGradientButPassItOn) {
  const Sequential model = small_cnn();
  const Tensor x = Random(1).normal({2, 2, 6, 6});
  Context free, frozen;
  model.backward_parameters(model.forward(x, free), free);
  model.at(1).freeze();
  model.at(-1).freeze();
  model.backward_parameters(model.forward(x, frozen), frozen);
  EXPECT_EQ(frozen.gradient(model.parameter("0.weight")), free.gradient(model.parameter("0.weight")));
  for (const char* name : {"1.weight", "1.bias", "5.weight", "5.bias"}) {
    EXPECT_THAT(flat(frozen.gradient(model.parameter(name))), Each(0));
  }
}

TEST(Context, ShowsEachPositionOnRequest) {
  const MaxPool2D pool(2);
  const Sequential model{ReLU(), Sequential{pool, pool}};
  Context context({.inspect = true});
  model.backward_parameters(model.forward(counting({1, 4, 4}), context), context);
  EXPECT_THAT(flat(context.activation("1.0")), ElementsAre(6, 8, 14, 16));
  EXPECT_THAT(flat(context.activation_gradient("1.0")), ElementsAre(0, 0, 0, 16));
  EXPECT_EQ(pool.indices(context, "1.0"), (Indices{{{5, 7}, {13, 15}}}));
  EXPECT_ERROR(pool.indices(context), "ran at 2 positions");
  EXPECT_ERROR(pool.indices(context, "0"), "expected a position of this layer");
  EXPECT_ERROR(context.activation("2"), "got '2'");
  EXPECT_ERROR(Context().activation("0"), "inspect");
}

TEST(Random, ASeedRepeatsTheWeights) {
  const auto weights = [](std::uint64_t seed) {
    manual_seed(seed);
    return Linear(4, 4).weight().value();
  };
  EXPECT_EQ(weights(1), weights(1));
  EXPECT_NE(weights(1), weights(2));
}

TEST(Shape, RefusesWhatCouldOverflow) {
  EXPECT_ERROR((Shape{1, -1}), "an axis of -1");
  EXPECT_ERROR((Shape{0, Index{1} << 40, Index{1} << 40}), "at most 2^40 elements");
  EXPECT_ERROR((Shape{1, 1, 1, 1, 1, 1, 1, 1, 1}), "at most 8 axes");
  EXPECT_ERROR((Shape{2, 3}[2]), "an axis 2, got (2, 3)");
}

}  // namespace
}  // namespace minicnn
