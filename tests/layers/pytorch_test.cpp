// Every layer over a grid of options: against PyTorch's values (tests/data/make_layer_values.py), and through the kit.
#include <minicnn/framework/data/safetensors.hpp>
#include <minicnn/framework/testing/gtest.hpp>
#include <minicnn/framework/training/training.hpp>
#include <minicnn/layers/layers.hpp>
#include <minicnn/models/layer_types.hpp>
#include <minicnn/models/parallel.hpp>
#include <minicnn/models/sequential.hpp>

#include "support/properties.hpp"

#include <numeric>

namespace minicnn::testing {
namespace {

const TensorFile& pytorch_file() {
  static const TensorFile file = read_safetensors(MINICNN_TEST_DATA "/layer_values.safetensors");
  return file;
}

// Inputs are stored as sixteenths.
Tensor stored(const std::string& name) {
  const RawArray& array = pytorch_file().tensors.at(name);
  Tensor values = array.as();
  for (float& value : View(values)) value /= array.type == ElementType::int8 ? 16 : 1;
  return values;
}

void expect_stored(const Tensor& got, const std::string& name, double accuracy = kAccuracy) {
  const Tensor expected = stored(name);
  // A bias in front of a BatchNorm has a gradient of zero, and no relative error.
  const auto vanishes = [](ConstView values, float bound) {
    return std::ranges::all_of(values, [&](float value) { return std::abs(value) <= bound; });
  };
  if (name.ends_with("bias") && vanishes(expected, 1e-12F) && vanishes(got, 1e-5F)) return;
  EXPECT_LE(relative_error(got, expected), accuracy) << name;
}

void load_state(const Layer& layer, const std::string& prefix) {
  for (const auto& [name, parameter] : layer.state()) {
    if (parameter.kind() != Parameter::Kind::counter) parameter.set(stored(prefix + "/state/" + name));
  }
}

Config::Value parse_value(std::string text) {
  if (text == "True" || text == "False") return text == "True";
  if (std::isalpha(text[0]) != 0) return text;
  if (text.find_first_of(".e") != std::string::npos) return std::stod(text);
  if (text[0] != '[') return Index{std::stol(text)};
  std::ranges::replace(text, ',', ' ');
  std::istringstream numbers(text.substr(1));
  return std::vector<Index>(std::istream_iterator<Index>(numbers), {});
}

Config parse_config(const std::string& text) {
  std::istringstream words(text);
  Config config;
  words >> config.type;
  for (std::string word; words >> word;) {
    config.options[word.substr(0, word.find('='))] = parse_value(word.substr(word.find('=') + 1));
  }
  return config;
}

AnyLayer make_layer(const std::string& name) {
  const auto conv = [] { return Conv2D(2, 2, {.kernel = 3, .padding = 1}); };
  const auto l2 = [](std::span<float> window) {
    return std::sqrt(std::inner_product(window.begin(), window.end(), window.begin(), 0.0F));
  };
  const auto l2_slopes = [](std::span<const float> window, float y, std::span<float> slopes) {
    std::ranges::transform(window, slopes.begin(), [&](float x) { return x / y; });
  };
  if (name == "L2 pooling") return Pool2D({.kernel = 3, .stride = 1}, l2, l2_slopes);
  if (name == "global L2 pooling") return Pool2D::global(l2, l2_slopes);
  if (name == "cube") {
    return Lambda([](const Tensor& x) { return x * x * x; },
                  [](const Tensor& x, const Tensor& dy) { return 3.0F * x * x * dy; });
  }
  if (name == "sliding perceptron") {
    return Sliding2D({.kernel = {2, 3}, .stride = {1, 2}, .padding = 1, .dilation = {2, 1}},
                     Sequential{Linear(12, 4), Tanh(), Linear(4, 3)});
  }
  if (name == "pool and unpool") return PoolUnpool2D({.kernel = 2, .ceil_mode = true}, conv());
  if (name == "residual") return Residual(conv());
  if (name == "parallel add") return Parallel(Merge::add, {conv(), AdaptiveAvgPool2D(1)});
  if (name == "parallel multiply") return Parallel(Merge::multiply, {conv(), AdaptiveAvgPool2D(1)});
  if (name == "parallel concatenate") return Parallel(Merge::concatenate, {conv(), Sigmoid()});
  if (name == "block") return Sequential{Conv2D(2, 3, {.kernel = 3, .padding = 1}), BatchNorm(3), ReLU(), MaxPool2D(2)};
  const Config config = parse_config(name);
  AnyLayer layer = find_layer_type(config.type).make(config, {});
  EXPECT_EQ(layer->config().type, config.type);
  return find_layer_type(config.type).make(layer->config(), {});  // so config() must hold every option
}

void for_each_case(const std::function<void(const Layer&, const std::string& number, bool training)>& body) {
  ASSERT_GT(pytorch_file().metadata.size(), 150U);
  for (const auto& [number, name] : pytorch_file().metadata) {
    SCOPED_TRACE(name);
    const std::size_t mark = name.find(" !inference");
    body(*make_layer(name.substr(0, mark)), number, mark == std::string::npos);
  }
}

void expect_as_pytorch(const Layer& layer, const std::string& number, bool training, Layout layout) {
  load_state(layer, number);
  Context context({.training = training});
  const auto [y, dx] = run_in_layouts(layer, stored(number + "/x"), stored(number + "/dy"), context, layout, layout);
  expect_stored(y, number + "/y");
  expect_stored(dx, number + "/dx");
  context.apply_statistics();
  for (const auto& [name, parameter] : layer.state()) {
    if (parameter.trainable()) {
      expect_stored(context.gradient(parameter), number + "/gradient/" + name);
    } else {
      expect_stored(parameter.value(), number + "/after/" + name);
    }
  }
}

TEST(EveryLayer, MatchesPyTorchInBothLayoutsOnEveryTarget) {
  on_every_target([] {
    for (const Layout layout : {Layout::row_major, Layout::channels_last}) {
      for_each_case([&](const Layer& layer, const std::string& number, bool training) {
        expect_as_pytorch(layer, number, training, layout);
      });
    }
  });
}

TEST(EveryLayer, PassesTheKit) {
  for_each_case([](const Layer& layer, const std::string& number, bool /*training*/) {
    const bool over_batch = layer.describe().ends_with("over axis 0");
    MINICNN_EXPECT_LAYER(layer, stored(number + "/x").shape(), {.low = -4, .high = 7, .mixes_samples = over_batch});
  });
}

TEST(Training, TwentyStepsWithBatchNormAndAResidualBlockMatchPyTorch) {
  const auto conv = [](Index inputs) { return Conv2D(inputs, 4, {.kernel = 3, .padding = 1, .bias = false}); };
  const Sequential model{conv(1),
                         BatchNorm(4),
                         ReLU(),
                         MaxPool2D(2),
                         Residual(Sequential{conv(4), BatchNorm(4), ReLU(), conv(4), BatchNorm(4)}),
                         ReLU(),
                         Flatten(),
                         Linear(64, 3)};
  load_state(model, "run");
  const Tensor images = stored("run/images");
  const Labels labels = pytorch_file().tensors.at("run/labels").as<std::int64_t>();
  const Tensor losses = stored("run/losses");
  ASSERT_EQ(losses.size(), 20U);

  SGD optimizer(model.parameters(), {.learning_rate = 0.02, .momentum = 0.9, .weight_decay = 0.01});
  Context context;
  for (int step = 0; step < 20; ++step) {
    const auto [loss, gradient] =
        cross_entropy(model.forward(xt::view(images, step % 4), context), xt::view(labels, step % 4));
    EXPECT_NEAR(loss, losses(step), kAccuracy * losses(step)) << "step " << step;
    model.backward_parameters(gradient, context);
    optimizer.step(context);
  }
  for (const auto& [name, parameter] : model.state()) expect_stored(parameter.value(), "run/after/" + name);
  expect_stored(model(xt::view(images, 0)), "run/logits");
}

}  // namespace
}  // namespace minicnn::testing
