// What the grid in pytorch_test.cpp cannot show: extreme values, large sizes, identities between layers, and errors.
#include <minicnn/framework/testing/gtest.hpp>
#include <minicnn/layers/layers.hpp>
#include <minicnn/models/sequential.hpp>
#include <minicnn/models/summary.hpp>

#include "support/expect.hpp"
#include "support/properties.hpp"

#include <numbers>
#include <numeric>

namespace minicnn::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsNan;

constexpr Layout kLayouts[] = {Layout::row_major, Layout::channels_last};

Results run(const Layer& layer, const Tensor& x, const Tensor& dy, Layout layout = Layout::row_major) {
  Context context({.seed = 1});
  return run_in_layouts(layer, x, dy, context, layout, layout);
}

struct Curve {
  AnyLayer layer;
  double (*exact)(double);
  float lowest;  // the limits at -inf and inf
  float highest;
};

std::vector<Curve> curves() {
  static constexpr auto kLogistic = [](double x) { return 1 / (1 + std::exp(-x)); };
  return {{Sigmoid(), kLogistic, 0, 1},
          {Tanh(), [](double x) { return std::tanh(x); }, -1, 1},
          {SiLU(), [](double x) { return x * kLogistic(x); }, 0, kInfinity},
          {GELU(), [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }, 0, kInfinity},
          {GELU({.approximate = true}),
           [](double x) { return x * kLogistic(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x)); }, 0,
           kInfinity},
          {Hardswish(), [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }, 0, kInfinity},
          {Hardsigmoid(0.25F), [](double x) { return std::clamp(x / 4 + 0.5, 0.0, 1.0); }, 0, 1},
          {LeakyReLU(0.5F), [](double x) { return std::max(x, x / 2); }, -kInfinity, kInfinity},
          {LeakyReLU(0), [](double x) { return std::max(x, 0.0); }, 0, kInfinity},
          {Clamp(-2, kInfinity), [](double x) { return std::max(x, -2.0); }, -2, kInfinity}};
}

TEST(Curves, EachElementIsAccurateFromTinyToHuge) {
  std::vector<float> points;
  double size = 1e-30;
  while (size < 3e38) {
    points.insert(points.end(), {static_cast<float>(size), static_cast<float>(-size)});
    size *= size > 0.01 && size < 200 ? 1.02 : 7;
  }
  const Tensor x = to_tensor({points.data(), {points.size()}});
  on_every_target([&] {
    for (const Curve& curve : curves()) {
      const auto [y, dx] = run(*curve.layer, x, filled(x.shape(), 1));
      for (std::size_t i = 0; i < points.size(); ++i) {
        const double at = points[i];
        const double exact = curve.exact(at);
        // Far down a tail, rounding the exponent to float32 costs 1e-7 for each unit of its size.
        ASSERT_NEAR(y(i), exact, (std::abs(exact) < 1e-4 && at < -1 ? 2e-5 : 2e-6) * std::abs(exact) + 1e-35)
            << curve.layer->describe() << " at " << at;
        const double step = 1e-6 * std::abs(at);
        const double slope = (curve.exact(at + step) - curve.exact(at - step)) / (2 * step);
        if (std::abs(at) < 1e-3) continue;
        ASSERT_NEAR(dx(i), slope, 2e-6) << curve.layer->describe() << " at " << at;
      }
    }
  });
}

TEST(Curves, InfinitiesGiveTheLimitsAndNanStays) {
  on_every_target([&] {
    for (const Curve& curve : curves()) {
      SCOPED_TRACE(curve.layer->describe());
      const auto [y, dx] = run(*curve.layer, Tensor{-kInfinity, kInfinity, kNan}, filled({3}, 1));
      EXPECT_THAT(flat(y), ElementsAre(curve.lowest, curve.highest, IsNan()));
      EXPECT_TRUE(std::isfinite(dx(0)) && std::isfinite(dx(1)));
    }
  });
}

TEST(Softmax, TakesLargeMaskedAndNanLogits) {
  const Tensor x = {{1e30F, 1e30F, -1e30F}, {-kInfinity, 5, 5}, {1, kNan, 2}, {0, kInfinity, 0}, {-1000, 0, -200}};
  on_every_target([&] {
    for (const Index axis : {0, 1}) {
      const auto along = [&](const Layer& layer) -> Tensor {
        return axis == 1 ? layer(x) : xt::transpose(layer(xt::transpose(x)));
      };
      const auto half = ::testing::FloatEq(std::log(0.5F));
      const auto nan = IsNan();
      EXPECT_THAT(flat(along(Softmax(axis))),
                  ElementsAre(0.5F, 0.5F, 0, 0, 0.5F, 0.5F, nan, nan, nan, nan, nan, nan, 0, 1, 0));
      EXPECT_THAT(flat(along(LogSoftmax(axis))), ElementsAre(half, half, -2e30F, -kInfinity, half, half, nan, nan, nan,
                                                             nan, nan, nan, -1000, 0, -200));
    }
  });
}

TEST(Softmax, LongLinesSumToOne) {
  Tensor x = filled({300000, 2}, 0);
  x(0, 0) = 1;
  for (const Tensor& y : {Softmax(0)(x), Softmax(1)(x.reshape({2, 300000}))}) {
    EXPECT_NEAR(std::accumulate(y.data(), y.data() + y.size(), 0.0), 2, 2 * kAccuracy);
  }
}

TEST(Dropout, DropsItsShareIndependentlyAndBackwardUsesTheSameMask) {
  const Tensor ones = filled({4, 19, 30, 31}, 1);
  const Dropout dropout(0.25F);
  const auto [y, dx] = run(dropout, ones, ones);
  EXPECT_EQ(flat(dx), flat(y));
  EXPECT_EQ(flat(dropout(ones)), flat(ones));
  const ConstView mask = y;
  EXPECT_EQ(std::ranges::count(mask, 0.0F) + std::ranges::count(mask, 1 / 0.75F), mask.size());

  Context context({.seed = 1});
  EXPECT_EQ(flat(dropout.forward(ones, context)), flat(y));
  const Tensor next = dropout.forward(ones, context);
  const auto both_dropped = [&](ConstView other, Index distance) {
    double count = 0;
    for (Index i = 0; i < mask.size(); ++i) count += mask[i] == 0 && other[(i + distance) % mask.size()] == 0 ? 1 : 0;
    return count / static_cast<double>(mask.size());
  };
  EXPECT_NEAR(both_dropped(mask, 0), 0.25, 0.007);  // four standard errors, as below
  EXPECT_NEAR(both_dropped(next, 0), 0.0625, 0.004);
  for (const Index distance : {1, 2, 16, 31, 930, 4096}) EXPECT_NEAR(both_dropped(mask, distance), 0.0625, 0.004);
  on_every_target([&] {
    for (const Layout layout : kLayouts) EXPECT_EQ(flat(run(dropout, ones, ones, layout).y), flat(y));
  });
}

// Wide enough for whole vectors and a rest, and large enough to be shared out among threads.
TEST(Layers, PassTheKitOnLargeInputs) {
  const Sequential layers{GELU(),
                          Softmax(),
                          LogSoftmax(-1),
                          Dropout(),
                          Upsample2D(2),
                          Upsample2D({1, 3}),
                          PoolUnpool2D({.kernel = 3, .stride = 2}, Conv2D(19, 19, 1)),
                          Sliding2D({.kernel = 2, .stride = 2}, Linear(76, 3))};
  for (const NamedLayer& each : layers.children())
    MINICNN_EXPECT_LAYER(*each.layer, {2, 19, 26, 35}, {.most_elements = 4});
}

float median(std::span<float> window) {
  std::ranges::nth_element(window, window.begin() + std::ssize(window) / 2);
  return window[window.size() / 2];
}

TEST(Pool2D, ReducesEachWindowWithoutItsPaddingAndKeepsTheType) {
  const xt::xarray<int> x = {{{1, 9, 2}, {8, 3, 7}, {4, 6, 5}}};
  const auto digits = [](std::span<const int> window) {
    return std::accumulate(window.begin(), window.end(), 0, [](int so_far, int digit) { return 10 * so_far + digit; });
  };
  EXPECT_THAT(flat<int>(pool_2d(x, {.kernel = 2, .padding = 1}, digits)), ElementsAre(1, 92, 84, 3765));
  EXPECT_THAT(flat<int>(pool_2d(xt::transpose(x, {0, 2, 1}), {.kernel = 2, .dilation = 2}, digits)), ElementsAre(1425));
  EXPECT_EQ(Shape(global_pool_2d(x, digits).shape()), Shape{1});
  EXPECT_THAT(flat<int>(global_pool_2d(x, digits)), ElementsAre(192837465));
  EXPECT_THAT(flat(Pool2D({.kernel = 3}, median)(x)), ElementsAre(5));
  EXPECT_ERROR(pool_2d(x, {.kernel = 4}, digits), "pool_2d: expected an input that holds a window of 4x4");
  EXPECT_ERROR(global_pool_2d(xt::xarray<int>{1, 2}, digits), "global_pool_2d: expected images");
}

TEST(Pool2D, SaysWhatBackwardIsMissing) {
  EXPECT_ERROR(run(Pool2D({.kernel = 2}, median), counting({1, 1, 2, 2}), counting({1, 1, 1, 1})),
               "Pool2D 2x2: backward needs the function's derivative");
}

void expect_same_function(const Layer& a, const Layer& b, const Shape& input) {
  Random random(2);
  const Tensor x = random.normal(input);
  Tensor dy = random.normal(a.output_shape(input));
  for (const Layout layout : kLayouts) {
    const Results got = run(a, x, dy, layout);
    const Results expected = run(b, x, dy, layout);
    EXPECT_LE(relative_error(got.y, expected.y), kAccuracy);
    EXPECT_LE(relative_error(got.dx, expected.dx), kAccuracy);
  }
}

const Shape kImages{2, 3, 7, 8};

TEST(Identities, SlidingALinearIsConvolution) {
  const Conv2D conv(3, 5, {.kernel = {3, 2}, .stride = {2, 1}, .padding = {1, 0, 2, 3}, .dilation = {1, 2}});
  const Linear linear(18, 5);
  linear.weight().set(ConstView(conv.weight().data(), {5, 18}));
  linear.bias().set(conv.bias().value());
  const Sliding2D sliding(conv.window(), linear);
  expect_same_function(sliding, conv, kImages);

  Context context;
  const Tensor x = Random(3).normal(kImages);
  conv.backward_parameters(conv.forward(x, context), context);
  sliding.backward_parameters(sliding.forward(x, context), context);
  EXPECT_LE(relative_error(to_tensor({context.gradient(linear.weight()).data(), conv.weight().shape()}),
                           context.gradient(conv.weight())),
            kAccuracy);
  EXPECT_EQ(list_layers(sliding, kImages).back().input, Shape(2 * 4 * 9, 18));
}

TEST(Identities, AveragePoolingIsADepthwiseConvolutionWithEqualWeights) {
  const Conv2D conv(3, 3, {.kernel = {3, 2}, .stride = 2, .padding = 1, .groups = 3, .bias = false});
  conv.weight().set(filled({3, 1, 3, 2}, 1.0F / 6));
  expect_same_function(AvgPool2D({.kernel = {3, 2}, .stride = 2, .padding = 1}), conv, kImages);
}

TEST(Identities, GlobalPoolingIsPoolingWithTheImageAsItsKernel) {
  expect_same_function(GlobalMaxPool2D(), Sequential{MaxPool2D({.kernel = {7, 8}}), Flatten()}, kImages);
  expect_same_function(GlobalAvgPool2D(), Sequential{AvgPool2D({.kernel = {7, 8}}), Flatten()}, kImages);
  const Tensor x = Random(4).normal(kImages);
  EXPECT_EQ(flat(Pool2D::global(median)(x)), flat(pool_2d(x, {.kernel = {7, 8}}, median)));
}

TEST(Identities, SlidingTheMaximumIsMaxPooling) {
  const Window window{.kernel = 3, .stride = 2, .padding = 1, .ceil_mode = true};
  const Pool2D by_hand(
      window, [](std::span<float> cells) { return std::ranges::max(cells); },
      [](std::span<const float> cells, float y, std::span<float> slopes) {
        slopes[std::ranges::find(cells, y) - cells.begin()] = 1;
      });
  expect_same_function(by_hand, MaxPool2D(window), {8, 20, 17, 18});
}

TEST(Identities, ConvolutionAndAveragePoolingAreLinearAndMaxPoolingIsNot) {
  Random random(5);
  const Tensor a = random.normal(kImages);
  const Tensor b = random.normal(kImages);
  const auto mix = [](const Tensor& u, const Tensor& v) -> Tensor { return 2.0F * u + 3.0F * v; };
  const auto nonlinearity = [&](const Layer& f) { return relative_error(f(mix(a, b)), mix(f(a), f(b))); };
  EXPECT_LE(nonlinearity(Conv2D(3, 4, {.kernel = 3, .bias = false})), kAccuracy);
  EXPECT_LE(nonlinearity(AvgPool2D(2)), kAccuracy);
  EXPECT_GT(nonlinearity(MaxPool2D(2)), 0.1);
}

TEST(Unpooling, PutsEachMaximumBackInItsPlace) {
  const xt::xarray<int> x = {{{1, 9, 2, 0, 7}, {8, 3, 7, 4, 7}}};
  const auto [values, indices] = max_pool_2d_with_indices(x, 2);
  EXPECT_THAT(flat<int>(max_unpool_2d(values, indices, {2, 5})), ElementsAre(0, 9, 0, 0, 0, 0, 0, 7, 0, 0));
  EXPECT_THAT(flat(PoolUnpool2D(2, Identity())(x)), ElementsAre(0, 9, 0, 0, 0, 0, 0, 7, 0, 0));
  EXPECT_ERROR(max_unpool_2d(values, indices, {1, 7}), "indices within a plane of 1x7, got 7");
  EXPECT_ERROR(max_unpool_2d(x, indices, {2, 5}), "got (1, 2, 5) and (1, 1, 2)");
}

TEST(Unpooling, AMaximumThatWindowsShareComesBackOnce) {
  const Tensor x = {{{{1, 9, 2}}}};
  const auto [y, dx] = run(PoolUnpool2D({.kernel = {1, 2}, .stride = 1}, Identity()), x, counting({1, 1, 1, 3}));
  EXPECT_THAT(flat(y), ElementsAre(0, 9, 0));
  EXPECT_THAT(flat(dx), ElementsAre(0, 2, 0));
  MINICNN_EXPECT_LAYER(PoolUnpool2D(2, Sequential{Conv2D(3, 4, 1), PoolUnpool2D(2, Tanh()), Conv2D(4, 3, 1)}), kImages);
}

TEST(Layers1D, HavePyTorchsShapesAndTakeOneSequence) {
  const Conv1D conv(1, 1, {.kernel = 2, .padding = same, .bias = false});
  conv.weight().set(Tensor{{{1, 10}}});
  EXPECT_THAT(flat(conv(counting({1, 4}))), ElementsAre(21, 32, 43, 4));
  EXPECT_EQ(conv.output_shape({1, 4}), Shape(1, 4));
  EXPECT_EQ(Conv1D(2, 4, {.kernel = 3, .stride = 2, .padding = 1}).describe(),
            "Conv1D 2 -> 4, kernel 3, stride 2, padding 1");

  const MaxPool1D pool({.kernel = 2, .padding = {0, 1}});
  Context context;
  EXPECT_THAT(flat(pool.forward(Tensor{{3, 1, 2, 5, 4}}, context)), ElementsAre(3, 5, 4));
  EXPECT_THAT(flat(pool.indices(context)), ElementsAre(0, 3, 4));
  EXPECT_EQ(GlobalAvgPool1D().output_shape({2, 3, 9}), Shape(2, 3));
  EXPECT_ERROR(pool(counting({1, 1, 4, 4})), "expected sequences (N, C, L)");
}

TEST(Lambda, ChangesShapeOnlyIfItSaysSo) {
  const auto first_two = [](const Tensor& x) { return to_tensor(ConstView(x).samples(0, 2)); };
  EXPECT_ERROR(Lambda(first_two)(counting({3})), "Lambda: expected y of shape (3), got (2); the option output_shape");
  const Lambda head(first_two, {}, {.name = "Head", .output_shape = [](const Shape& x) { return x.with(0, 2); }});
  EXPECT_THAT(flat(head(counting({3}))), ElementsAre(1, 2));
  EXPECT_ERROR(run(head, counting({3}), counting({2})), "Head: backward needs a second callable");
}

TEST(Layers, RefuseBadOptionsAndShapes) {
  EXPECT_ERROR(Dropout(1.5F), "probability from 0 to 1, got 1.5");
  EXPECT_ERROR(Dropout(kNan), "probability from 0 to 1");
  EXPECT_ERROR(LeakyReLU(kNan), "finite slope");
  EXPECT_ERROR(Clamp(2, 1), "got 2 to 1");
  EXPECT_ERROR(Upsample2D(0), "scale from 1");
  EXPECT_ERROR(Upsample2D(65536).output_shape({1, 1, 65536, 65536}), "Upsample2D");
  EXPECT_ERROR(Softmax(2)(counting({2, 3})), "an axis 2, got (2, 3)");
  EXPECT_ERROR(Conv1D(3, 4, {.kernel = 3, .groups = 2}), "Conv1D: expected groups");
  EXPECT_ERROR(MaxPool1D(0), "MaxPool1D: expected a kernel of at least 1");
  EXPECT_ERROR(Sliding2D({.kernel = 2}, Linear(5, 1)).output_shape(kImages), "layer layer (Linear 5 -> 1)");
  EXPECT_ERROR(PoolUnpool2D(2, Conv2D(3, 4, 1)).output_shape(kImages),
               "keeps the pooled shape (2, 3, 3, 4), got (2, 4,");
  EXPECT_ERROR(Pool2D({.kernel = 2}, median).config(), "holds a function");
}

}  // namespace
}  // namespace minicnn::testing
