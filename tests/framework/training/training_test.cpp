// Losses, optimizers and schedules, against the values of tests/data/make_training_values.py.
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/training/training.hpp>
#include <minicnn/layers/batch_norm.hpp>
#include <minicnn/layers/linear.hpp>
#include <support/expect.hpp>
#include <support/properties.hpp>

#include <fstream>
#include <map>

namespace minicnn {
namespace {

using testing::on_every_target;

const Tensor& pytorch(const std::string& name) {
  static const auto values = [] {
    std::map<std::string, Tensor> all;
    std::ifstream file(MINICNN_TEST_DATA "/training_values.txt");
    std::string key;
    for (Index rank = 0; file >> key >> rank;) {
      Shape shape;
      for (Index size = 0; rank-- > 0 && file >> size;) shape.push_back(size);
      double number = 0;
      for (float& value : View(all[key] = uninitialized(shape)))
        value = file >> number ? static_cast<float>(number) : kNan;
    }
    return all;
  }();
  return values.at(name);
}

void expect_pytorch(const Tensor& got, const std::string& name) {
  ASSERT_EQ(Shape(got.shape()), Shape(pytorch(name).shape())) << name;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const float expected = pytorch(name).data()[i];
    EXPECT_NEAR(got.data()[i], expected, 2e-7 + 1e-5 * std::abs(expected)) << name << " at " << i;
  }
}

void expect_pytorch(const Loss& loss, const std::string& name) {
  expect_pytorch(filled({1}, loss.value), name + ".value");
  expect_pytorch(loss.gradient, name + ".gradient");
}

Labels labels_of(const std::string& name) {
  Labels labels = uninitialized<std::int64_t>(pytorch(name).shape());
  std::ranges::transform(ConstView(pytorch(name)), labels.data(), [](float x) { return std::lround(x); });
  return labels;
}

TEST(CrossEntropy, MatchesPyTorchPerSampleAndPerPixel) {
  const std::vector weights{0.5F, 2.0F, 1.0F, 0.25F};
  on_every_target([&] {
    for (const std::string name : {"flat", "pixels"}) {
      const Tensor& x = pytorch(name + ".x");
      const Labels labels = labels_of(name + ".labels");
      expect_pytorch(cross_entropy(x, labels), name + ".plain");
      expect_pytorch(cross_entropy(x, labels, {.class_weights = weights}), name + ".weighted");
      expect_pytorch(cross_entropy(x, labels, {.label_smoothing = 0.1F}), name + ".smooth");
      expect_pytorch(cross_entropy(x, labels, {.class_weights = weights, .label_smoothing = 0.1F, .ignored_label = 2}),
                     name + ".all");
    }
  });
}

TEST(Losses, TakeAndWriteChannelsLastMemory) {
  const testing::Laid x(pytorch("pixels.x"), Layout::channels_last), dx(x.view.shape(), Layout::channels_last);
  const float value = cross_entropy(x.view, labels_of("pixels.labels"), dx.view);
  expect_pytorch({value, dx.values()}, "pixels.plain");
  EXPECT_EQ(mean_squared_error(x.view, pytorch("pixels.x")).value, 0);
}

TEST(Losses, OfPairsMatchPyTorch) {
  on_every_target([] {
    const Tensor& targets = pytorch("pair.targets");
    expect_pytorch(mean_squared_error(pytorch("pair.x"), targets), "squared");
    expect_pytorch(binary_cross_entropy(pytorch("pair.p"), targets), "binary");
    expect_pytorch(binary_cross_entropy_with_logits(pytorch("pair.x"), targets), "logits");
  });
}

TEST(Losses, KeepNanAndSurviveExtremes) {
  on_every_target([] {
    EXPECT_TRUE(std::isnan(cross_entropy(Tensor{{1, kNan, 0}}, {0}).value));
    EXPECT_TRUE(std::isnan(cross_entropy(Tensor{{1, kInfinity, 0}}, {0}).value));
    EXPECT_TRUE(std::isnan(binary_cross_entropy_with_logits(Tensor{kNan}, Tensor{1.0F}).value));
    EXPECT_EQ(cross_entropy(Tensor{{1e4F, -kInfinity, 0}}, {2}).value, 1e4F);
    EXPECT_EQ(binary_cross_entropy(Tensor{0, 1, 0, 1}, Tensor{1, 0, 0, 1}).value, 50);
    EXPECT_EQ(cross_entropy(Tensor{{1, 2}}, {7}, {.ignored_label = 7}).gradient, filled({1, 2}, 0));
  });
}

TEST(Losses, RefuseBadInput) {
  Tensor x = counting({2, 3});
  EXPECT_ERROR(cross_entropy(x, {0, 3}), "expected labels from 0 to 2, got 3");
  EXPECT_ERROR(cross_entropy(x, {0, -1}), "got -1");
  EXPECT_ERROR(cross_entropy(x, {0, 1, 2}), "for logits (2, 3)");
  EXPECT_ERROR(cross_entropy(x, {0, 1}, {.class_weights = {1, 1}}), "expected 3 class weights");
  EXPECT_ERROR(cross_entropy(x, {0, 1}, {.label_smoothing = 2}), "smoothing");
  EXPECT_ERROR(cross_entropy(x, {0, 1}, x), "overlaps");
  EXPECT_ERROR(mean_squared_error(x, counting({3, 2})), "expected targets of shape (2, 3)");
  EXPECT_ERROR(binary_cross_entropy(x, x), "expected probabilities from 0 to 1, got 2");
}

// A layer whose weight's gradient is the dy that it is given.
class GradientSink : public LayerOf<GradientSink> {
 public:
  explicit GradientSink(const Tensor& start) { add_parameter("weight", start); }
  std::string describe() const override { return "GradientSink"; }
  const Tensor& weight() const { return parameter("weight").value(); }
  void feed(ConstView gradient, Context& context) const {
    forward(gradient, context);
    backward_parameters(gradient, context);
  }

 private:
  Shape infer_shape(const Shape& input) const override { return input; }
  void compute(ConstView x, View y, Record& /*record*/) const override { copy(x, y); }
  void compute_gradients(const Backward& pass, Record& record) const override {
    add_to(pass.dy, record.gradient(parameter("weight")));
  }
};

template <class Rule, class Options>
void expect_run(const std::string& name, Options options, const Schedule& schedule = {}, Index steps_per_epoch = 1) {
  const GradientSink layer(pytorch("start"));
  options.learning_rate = 0.1;
  Rule optimizer(layer.parameters(), options);
  optimizer.follow(schedule, 10 / steps_per_epoch, steps_per_epoch);
  Context context;
  for (Index step = 0; step < 10; ++step) {
    layer.feed(ConstView(pytorch("gradients")).samples(step, 1).reshaped({21}), context);
    if (name == "clip_norm") optimizer.clip_gradient_norm(context, 4.5F);
    if (name == "clip_values") optimizer.clip_gradient_values(context, 0.5F);
    optimizer.step(context);
  }
  expect_pytorch(layer.weight(), name);
}

TEST(Optimizers, MatchPyTorchWithSchedulesAndClipping) {
  on_every_target([] {
    for (const auto* const name : {"sgd", "clip_norm", "clip_values"}) expect_run<SGD>(name, SgdOptions{});
    expect_run<SGD>("momentum", SgdOptions{.momentum = 0.9, .weight_decay = 0.05});
    expect_run<SGD>("nesterov", SgdOptions{.momentum = 0.8, .weight_decay = 0.05, .nesterov = true});
    expect_run<Adam>("adam", AdamOptions{});
    expect_run<Adam>("adam_options", AdamOptions{.beta1 = 0.8, .beta2 = 0.9, .epsilon = 0.01, .weight_decay = 0.2});
    expect_run<AdamW>("adamw", AdamOptions{});
    expect_run<AdamW>("adamw_cycle", AdamOptions{.weight_decay = 0.3}, one_cycle());
    expect_run<SGD>("momentum_cycle", SgdOptions{.momentum = 0.9}, one_cycle(), 5);
    expect_run<SGD>("step_decay", SgdOptions{}, step_decay(2, 0.5), 2);
    expect_run<SGD>("cosine", SgdOptions{}, cosine_decay(0.2));
  });
}

TEST(Optimizers, ResumeWithTheirStepCount) {
  const GradientSink layer(filled({1}, 0));
  const Tensor one = filled({1}, 1);
  Context context;
  Adam first(layer.parameters(), {.learning_rate = 0.1}), second(layer.parameters(), {.learning_rate = 0.1});
  layer.feed(one, context);
  first.step(context);
  for (std::size_t i = 0; i < first.state().size(); ++i) {
    second.state()[i].parameter.set(first.state()[i].parameter.value());
  }
  layer.feed(one, context);
  second.step(context);
  EXPECT_NEAR(layer.weight()(0), -0.2, 1e-6);
  EXPECT_EQ(second.steps(), 2);
}

TEST(Optimizers, StepEachReachedParameterOnceAndNoOther) {
  const Tensor one = filled({1}, 1);
  const GradientSink twice(one), frozen(one), unreached(one), foreign(one);
  SGD optimizer({twice.parameters()[0], frozen.parameters()[0], twice.parameters()[0], unreached.parameters()[0]},
                {.learning_rate = 0.25, .weight_decay = 1});
  Context context;
  for (const GradientSink* layer : {&twice, &frozen, &foreign}) layer->feed(one, context);
  frozen.freeze();
  optimizer.step(context);
  optimizer.step(context);
  EXPECT_EQ(twice.weight()(0), 0.5F);
  EXPECT_EQ(frozen.weight(), one);
  EXPECT_EQ(unreached.weight(), one);
  EXPECT_EQ(context.gradient(foreign.parameters()[0]), one);
}

TEST(Optimizers, ApplyRunningStatistics) {
  const BatchNorm norm(1);
  Context context;
  norm.forward(counting({4, 1}), context);
  SGD(norm.parameters()).step(context);
  EXPECT_FLOAT_EQ(norm.parameter("running_mean").value()(0), 0.25F);
}

TEST(Training, GivesTheSameBitsAtAnyThreadCount) {
  const auto run = [](int count) {
    set_threads(count);
    manual_seed(1);
    const Linear model(33, 2001);
    const Tensor x = Random(2).normal({300, 33});
    Labels labels = uninitialized<std::int64_t>({300});
    std::iota(labels.data(), labels.data() + 300, 0);
    AdamW optimizer(model.parameters());
    Context context;
    const Loss loss = cross_entropy(model.forward(x, context), labels);
    model.backward_parameters(loss.gradient, context);
    const float norm = optimizer.clip_gradient_norm(context, 0.1F);
    optimizer.step(context);
    return std::tuple(loss.value, norm, flat(model.parameter("weight").value()));
  };
  const auto alone = run(1);
  for (const int count : {2, 3, 8}) EXPECT_TRUE(run(count) == alone) << count;
}

TEST(Optimizers, RefuseBadSettings) {
  const auto parameters = Linear(1, 1).parameters();
  EXPECT_ERROR(SGD(parameters, {.learning_rate = -1}), "learning rate");
  EXPECT_ERROR(SGD(parameters, {.nesterov = true}), "momentum above 0");
  EXPECT_ERROR(Adam(parameters, {.beta2 = 1}), "beta2");
  EXPECT_ERROR(Adam(std::vector<Parameter>()), "at least one parameter");
  EXPECT_ERROR(Adam(parameters).follow(one_cycle(), 0), "0 epochs");
  EXPECT_ERROR(step_decay(0), "at least 1 epoch");
}

}  // namespace
}  // namespace minicnn
