// Every fused step against the layers that it replaces, in float64.
#include <minicnn/minicnn.hpp>

#include "support/expect.hpp"
#include "support/properties.hpp"

namespace minicnn::testing {
namespace {

// A model's layers one by one through the textbook operators. Rounding may flip a tie or the sign of a value
// near zero, so the choices of ReLU and max pooling are read from an unfused float32 run.
class Oracle {
 public:
  Oracle(const Sequential& model, const Tensor& x, const Tensor& dy) : model_(model) {
    model.forward(x, unfused_);
    std::vector<Exact> inputs;
    y = x;
    for (Index i = 0; i < model.size(); ++i) y = forward(i, inputs.emplace_back(y));
    dx = dy;
    for (Index i = model.size() - 1; i >= 0; --i) dx = backward(i, inputs[i], dx);
  }

  Exact y, dx;
  std::map<std::string, Exact> gradients;

 private:
  template <class L>
  const L* as(Index i) const {
    return dynamic_cast<const L*>(&model_.at(i));
  }
  Exact weight(Index i) const { return model_.at(i).parameter("weight").value(); }
  Exact bias(Index i) const { return model_.at(i).parameter("bias").value(); }

  Exact masked(Index i, Exact values, bool saturate) const {
    const Tensor out = unfused_.activation(std::to_string(i));
    for (std::size_t at = 0; at < out.size(); ++at) {
      const float value = out.data()[at];
      if (value == 0 || value == as<Rectifier>(i)->ceiling()) values.data()[at] = saturate ? value : 0;
    }
    return values;
  }

  Exact forward(Index i, const Exact& x) const {
    if (as<Conv2D>(i)) return reference::conv_2d(x, weight(i), bias(i), as<Conv2D>(i)->window().over(x.shape()));
    if (as<BatchNorm>(i)) return reference::batch_norm(x, weight(i), bias(i), 1e-5);
    if (as<Rectifier>(i)) return masked(i, x, true);
    return reference::gather_2d(x, as<MaxPooling>(i)->indices(unfused_));
  }

  Exact backward(Index i, const Exact& x, const Exact& dy) {
    if (as<Rectifier>(i)) return masked(i, dy, false);
    if (as<MaxPooling>(i)) return reference::scatter_2d(dy, as<MaxPooling>(i)->indices(unfused_), x.shape());
    const auto result = as<Conv2D>(i)
                            ? reference::conv_2d_gradients(x, weight(i), dy, as<Conv2D>(i)->window().over(x.shape()))
                            : reference::batch_norm_gradients(x, weight(i), dy, 1e-5);
    gradients[std::to_string(i) + ".weight"] = result.weight;
    // In front of a BatchNorm, a bias's gradient is zero, and any relative error is infinite.
    if (i + 1 == model_.size() || !as<BatchNorm>(i + 1)) gradients[std::to_string(i) + ".bias"] = result.bias;
    return result.x;
  }

  const Sequential& model_;
  Context unfused_{{.inspect = true}};
};

Sequential pick_block(Index in_channels) {
  manual_seed(pick(0, 999));
  const bool depthwise = in_channels > 3 && pick(0, 3) == 0;
  const Index channels = depthwise ? in_channels : pick({6, 16, 24, 41});
  Sequential model{Conv2D(
      in_channels, channels,
      {.kernel = pick({1, 3, 3}), .stride = pick({1, 1, 2}), .padding = same, .groups = depthwise ? channels : 1})};
  model.at<Conv2D>(0).weight().set(fork_random().normal(model.at<Conv2D>(0).weight().shape()));
  if (pick_bool()) {
    const BatchNorm norm(channels);
    norm.weight().set(fork_random().uniform({channels}, pick(0, 2) == 0 ? -3.0F : 0.5F, 3));
    norm.bias().set(fork_random().normal({channels}));
    model.add(norm);
  }
  const Index rectifier = pick(0, 3);
  if (rectifier == 1) model.add(ReLU());
  if (rectifier == 2) model.add(ReLU6());
  const Index pool = pick(0, 4);
  if (pool == 1) model.add(MaxPool2D(2));
  if (pool == 2) model.add(MaxPool2D({.kernel = pick(3, 5), .stride = pick(1, 2), .padding = 1}));
  if (pool == 3) model.add(AdaptiveMaxPool2D(pick({1, 1, 3})));
  if (rectifier == 3) model.add(ReLU());
  return model;
}

void check_against_oracle(const Sequential& model, const Shape& input) {
  const Tensor x = fork_random().normal(input, 0.5F);
  const Tensor dy = fork_random().normal(model.output_shape(input), 0.3F);
  for (const Conv2D* conv : model.all<Conv2D>()) {
    RC_PRE(conv->weight().shape().elements_from(1) > 1);  // BatchNorm would cancel a lone weight
  }
  const Oracle oracle(model, x, dy);
  Context context;
  const Results got = run_in_layouts(model, x, dy, context, pick_layout(), pick_layout());
  RC_LOG() << summary(model, input);
  RC_ASSERT(relative_error(got.y, oracle.y) < kAccuracy);
  RC_ASSERT(relative_error(got.dx, oracle.dx) < kAccuracy);
  for (const auto& [name, expected] : oracle.gradients) {
    RC_LOG() << name << ' ';
    RC_ASSERT(relative_error(context.gradient(model.parameter(name)), expected) < kAccuracy);
  }
}

TEST(Fusion, TrainingMatchesTheUnfusedOracle) {
  check_property(120, [] {
    const Shape input{pick({2, 3, 9}), pick({1, 3, 16, 20}), pick(6, 13), pick(6, 13)};
    check_against_oracle(pick_block(input[1]), input);
  });
}

TEST(Fusion, ABlockHandsItsBatchNormToTheNext) {
  check_property(60, [] {
    const Shape input{pick({2, 9}), 3, pick(10, 15), pick(10, 15)};
    const Index channels = pick({5, 16, 20});
    Sequential model{Conv2D(3, channels, 3), BatchNorm(channels), ReLU()};
    if (pick_bool()) model.add(MaxPool2D(2));
    const bool pointwise_max = pick_bool();
    const Index width = pointwise_max ? pick({41, 70, 128}) : pick({6, 32});
    model.add(Conv2D(channels, width, {.kernel = pointwise_max ? 1 : pick({1, 3}), .padding = same}));
    if (pick_bool()) model.add(BatchNorm(width));
    if (pick_bool()) model.add(ReLU());
    if (pointwise_max) model.add(AdaptiveMaxPool2D(1));
    check_against_oracle(model, input);
  });
}

TEST(Fusion, InferenceAndThePredictorMatchTheUnfusedLayers) {
  check_property(60, [] {
    const Shape input{pick({1, 2, 30}), pick({1, 3, 16}), pick(6, 20), pick(6, 20)};
    Sequential model = pick_block(input[1]);
    const Index channels = model.output_shape(input)[1];
    model.add(Residual(Sequential{Conv2D(channels, channels, {.kernel = 3, .padding = 1}), BatchNorm(channels)}));
    if (pick_bool()) model.add(ReLU());
    if (pick_bool()) {  // a shortcut with weights, which is broadcast if it pools
      const ConvOptions options{.kernel = pick({1, 3}), .padding = same, .groups = pick({1, channels})};
      model.add(Parallel(Merge::add, {Sequential{AdaptiveAvgPool2D(pick_bool() ? Extent{1}
                                                                               : Extent{model.output_shape(input)[2],
                                                                                        model.output_shape(input)[3]})},
                                      Sequential{Conv2D(channels, channels, 1), Conv2D(channels, channels, options)}}));
    }
    if (pick_bool()) model.add(GlobalAvgPool2D()).add(Linear(channels, 5));
    for (const BatchNorm* norm : model.all<BatchNorm>()) {
      norm->running_mean().set(fork_random().normal({norm->channels()}));
      norm->running_var().set(fork_random().uniform({norm->channels()}, 0.5F, 2));
    }
    const Tensor x = fork_random().normal(input);
    const Tensor dy = fork_random().normal(model.output_shape(input));
    Context unfused({.training = false, .inspect = true});
    Context fused({.training = false});
    const Results expected = run_in_layouts(model, x, dy, unfused, Layout::row_major, Layout::row_major);
    const Results got = run_in_layouts(model, x, dy, fused, pick_layout(), pick_layout());
    const Laid predicted(Shape(dy.shape()), pick_layout());
    const Predictor predictor(model);
    predictor(Laid(x, pick_layout()).view, predicted.view);

    RC_LOG() << summary(model, input);
    RC_ASSERT(relative_error(got.y, expected.y) < kAccuracy);
    RC_ASSERT(relative_error(got.dx, expected.dx) < kAccuracy);
    RC_ASSERT(relative_error(model(x), expected.y) < kAccuracy);
    RC_ASSERT(relative_error(predicted.values(), expected.y) < kAccuracy);
  });
}

TEST(Fusion, ANanSurvivesEveryFusedStep) {
  on_every_target([] {
    const Sequential model{Conv2D(16, 16, {.kernel = 3, .padding = 1}), BatchNorm(16), ReLU6(), MaxPool2D(2)};
    Tensor x = Random(1).normal({2, 16, 12, 12});
    x(1, 3, 5, 5) = kNan;
    Context unfused({.training = false, .inspect = true});
    const Tensor expected = model.forward(x, unfused);
    EXPECT_EQ(std::ranges::count_if(flat(expected), [](float value) { return std::isnan(value); }), 16 * 2 * 2);
    EXPECT_LT(relative_error(model(x), expected), kAccuracy);
    EXPECT_LT(relative_error(Predictor(model)(x), expected), kAccuracy);
  });
}

}  // namespace
}  // namespace minicnn::testing
