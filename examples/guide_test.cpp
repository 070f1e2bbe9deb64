// The code of docs/guide/ and docs/layers.md. The exercises' solutions are at the end.
// [start]
#include <minicnn/framework/testing/gtest.hpp>
#include <minicnn/minicnn.hpp>

namespace nn = minicnn;

TEST(Conv2D, IsSound) { MINICNN_EXPECT_LAYER(nn::Conv2D(3, 4, {.kernel = 3}), {2, 3, 5, 6}); }
// [end]

namespace {

// clang-format off
TEST(Chapter1, MaxPoolingByHand) {
  // [by-hand]
  const nn::Tensor image = {{{1, 3, 2, 0},
                             {4, 2, 1, 1},
                             {0, 1, 5, 9},
                             {6, 6, 7, 8}}};  // one channel: (1, 4, 4)
  const auto [values, indices] = nn::max_pool_2d_with_indices(image, 2);
  EXPECT_TRUE((values == nn::Tensor{{{4, 2}, {6, 9}}}));
  EXPECT_TRUE((indices == nn::Indices{{{4, 2}, {12, 11}}}));  // row * 4 + column
  // [end]
}
// clang-format on

TEST(Chapter1, TheSizeFormula) {
  // [sizes]
  const nn::Shape images{8, 3, 28, 28};
  EXPECT_EQ(nn::MaxPool2D(2).output_shape(images), nn::Shape(8, 3, 14, 14));
  EXPECT_EQ(nn::MaxPool2D({.kernel = 3, .stride = 2}).output_shape(images), nn::Shape(8, 3, 13, 13));
  EXPECT_EQ(nn::MaxPool2D({.kernel = 3, .stride = 2, .padding = 1}).output_shape(images), nn::Shape(8, 3, 14, 14));
  // [end]
}

TEST(Chapter2, RoutingAndSmoothing) {
  // [backward]
  const nn::Tensor x = {{{1, 3}, {4, 2}}};
  const nn::Tensor dy = nn::filled({1, 1, 1}, 8);
  const nn::MaxPool2D max(2);
  const nn::AvgPool2D average(2);

  nn::Context context;  // remembers what backward needs
  max.forward(x, context);
  average.forward(x, context);
  EXPECT_TRUE((max.backward(dy, context) == nn::Tensor{{{0, 0}, {8, 0}}}));
  EXPECT_TRUE((average.backward(dy, context) == nn::Tensor{{{2, 2}, {2, 2}}}));
  // [end]
}

// [lp]
// y = (the sum of |x|^p)^(1 / p). At p = 1 it adds up sizes, and as p grows it nears the largest.
nn::Pool2D lp_pool(const nn::Window& window, float p) {
  const auto norm = [p](std::span<const float> cells) {
    float sum = 0;
    for (const float x : cells) sum += std::pow(std::abs(x), p);
    return std::pow(sum, 1 / p);
  };
  const auto derivative = [p](std::span<const float> cells, float y, std::span<float> slopes) {
    if (y == 0) return;  // the slopes start at 0
    for (std::size_t i = 0; i < cells.size(); ++i) {
      slopes[i] = std::copysign(std::pow(std::abs(cells[i]) / y, p - 1), cells[i]);
    }
  };
  return {window, norm, derivative};
}

TEST(LpPool, IsSound) { MINICNN_EXPECT_LAYER(lp_pool({.kernel = 3, .stride = 2}, 3), {2, 3, 5, 7}); }
// [end]

TEST(LpPool, IsTheLengthAtTwo) { EXPECT_FLOAT_EQ(lp_pool({.kernel = 2}, 2)(nn::Tensor{{{3, 0}, {0, -4}}})(0), 5); }

TEST(Chapter3, AnyFunction) {
  // [median]
  const auto median = [](std::span<float> cells) {
    std::ranges::sort(cells);  // a copy, so it may be reordered
    return cells[cells.size() / 2];
  };
  const nn::Tensor speckled = {{{1, 1, 1, 2}, {1, 99, 2, 2}, {1, 1, 2, 2}}};
  EXPECT_TRUE((nn::pool_2d(speckled, {.kernel = 3, .stride = 1}, median) == nn::Tensor{{{1, 2}}}));
  // [end]
}

TEST(Chapter3, AnyLayer) {
  // [sliding]
  const nn::Conv2D conv(3, 8, {.kernel = 2});
  const nn::Linear linear(3 * 2 * 2, 8);
  linear.weight().set(nn::ConstView(conv.weight().data(), {8, 3 * 2 * 2}));  // the same numbers, flattened
  linear.bias().set(conv.bias().value());

  const nn::Tensor x = nn::Random(0).normal({2, 3, 5, 6});
  EXPECT_TRUE(xt::allclose(nn::Sliding2D({.kernel = 2}, linear)(x), conv(x), 1e-4, 1e-5));
  // [end]
}

TEST(Chapter4, OneLayerStandsTwice) {
  // [twice]
  const nn::MaxPool2D pool(2);
  const nn::Sequential model{pool, pool};
  const nn::Tensor x = {{{1, 3, 2, 0}, {4, 2, 1, 1}, {0, 1, 5, 9}, {6, 6, 7, 8}}};

  nn::Context context({.inspect = true});  // keeps every position's record readable
  model.forward(x, context);
  EXPECT_TRUE((pool.indices(context, "0") == nn::Indices{{{4, 2}, {12, 11}}}));
  EXPECT_EQ(pool.indices(context, "1")(0, 0, 0), 3);
  EXPECT_EQ(model.backward(nn::filled({1, 1, 1}, 1), context)(0, 2, 3), 1);  // back through both, to the 9
  // [end]
}

// [forgetful]
// y = x * x, with a bug.
class Square : public nn::LayerOf<Square> {
 public:
  std::string describe() const override { return "Square"; }

 private:
  nn::Shape infer_shape(const nn::Shape& input) const override { return input; }

  void compute(nn::ConstView x, nn::View y, nn::Record& /*record*/) const override {
    slopes_.resize(x.size());
    for (nn::Index i = 0; i < x.size(); ++i) {
      y[i] = x[i] * x[i];
      slopes_[i] = 2 * x[i];
    }
  }

  void compute_gradients(const nn::Backward& pass, nn::Record& /*record*/) const override {
    for (nn::Index i = 0; i < pass.dx.size(); ++i) pass.dx[i] = slopes_[i] * pass.dy[i];
  }

  mutable std::vector<float> slopes_;
};
// [end]

TEST(Chapter4, TheKitFindsTheMember) {
  // [report]
  const nn::testing::Report report = nn::testing::check_layer(Square(), {2, 3});
  std::cout << report << '\n';
  // [end]
  EXPECT_EQ(report.failures.at(0).check, "state");
}

TEST(Reference, Lambda) {
  // [lambda]
  const nn::Lambda logarithm([](const nn::Tensor& x) { return xt::log(x); },
                             [](const nn::Tensor& x, const nn::Tensor& dy) { return dy / x; });
  MINICNN_EXPECT_LAYER(logarithm, {2, 3, 4, 5}, {.low = 0.1F, .high = 10});
  // [end]
}

// Solutions.

TEST(Exercise1, SizeAndSoundness) {
  const nn::MaxPool2D pool({.kernel = 3, .stride = 2, .padding = 1, .dilation = 2});
  EXPECT_EQ(pool.output_shape({2, 3, 9, 12}), nn::Shape(2, 3, 4, 5));
  MINICNN_EXPECT_LAYER(pool, {2, 3, 9, 12});
  EXPECT_EQ(nn::testing::check_layer(pool, {2, 3, 2, 12}).failures.at(0).check, "shape");
}

TEST(Exercise2, MinPooling) {
  const auto least = [](std::span<const float> cells) { return std::ranges::min(cells); };
  const auto to_the_first = [](std::span<const float> cells, float y, std::span<float> slopes) {
    slopes[std::ranges::find(cells, y) - cells.begin()] = 1;
  };
  const auto to_all = [](std::span<const float> cells, float y, std::span<float> slopes) {
    for (std::size_t i = 0; i < cells.size(); ++i) slopes[i] = cells[i] == y ? 1 : 0;
  };
  MINICNN_EXPECT_LAYER(nn::Pool2D({.kernel = 2}, least, to_the_first), {2, 3, 4, 6});
  const auto report = nn::testing::check_layer(nn::Pool2D({.kernel = 2}, least, to_all), {2, 3, 4, 6});
  EXPECT_EQ(report.failures.at(0).check, "ties");
}

TEST(Exercise3, MaxPoolingBySliding) {
  const nn::Sliding2D pool({.kernel = 2, .stride = 2}, nn::Sequential{nn::Reshape({3, 4}), nn::GlobalMaxPool1D()});
  MINICNN_EXPECT_LAYER(pool, {2, 3, 4, 6});
  const nn::Tensor x = nn::Random(0).normal({2, 3, 4, 6});
  EXPECT_TRUE(pool(x) == nn::MaxPool2D(2)(x));
}

// Exercises 4 and 6. Without its traits, and with plain loops, it solves the first alone.
class FastSquare : public nn::LayerOf<FastSquare> {
 public:
  std::string describe() const override { return "FastSquare"; }
  nn::Traits traits() const override {
    return {.needs_input = false, .needs_output = false, .layouts = nn::Layouts::matching, .per_sample = true};
  }

 private:
  nn::Shape infer_shape(const nn::Shape& input) const override { return input; }

  void compute(nn::ConstView x, nn::View y, nn::Record& record) const override {
    float* const slopes = record.recording() ? record.keep(0, x.size()) : nullptr;
    nn::parallel_for(x.size(), 1, [&](nn::Index begin, nn::Index end) {
      for (nn::Index i = begin; i < end; ++i) y[i] = x[i] * x[i];
      for (nn::Index i = begin; slopes != nullptr && i < end; ++i) slopes[i] = 2 * x[i];
    });
  }

  void compute_gradients(const nn::Backward& pass, nn::Record& record) const override {
    const float* const slopes = record.kept(0);
    nn::parallel_for(pass.dx.size(), 1, [&](nn::Index begin, nn::Index end) {
      for (nn::Index i = begin; i < end; ++i) pass.dx[i] = slopes[i] * pass.dy[i];
    });
  }
};

TEST(Exercises4And6, Square) { MINICNN_EXPECT_LAYER(FastSquare(), {2, 20, 30, 40}, {.most_elements = 10}); }

class PReLU : public nn::LayerOf<PReLU> {
 public:
  explicit PReLU(nn::Index channels) : channels_(channels) { add_parameter("weight", nn::filled({channels}, 0.25F)); }
  std::string describe() const override { return "PReLU"; }

 private:
  nn::Shape infer_shape(const nn::Shape& input) const override {
    if (input.rank() < 2 || input[1] != channels_) {
      throw nn::Error("expected " + std::to_string(channels_) + " channels, got " + to_string(input));
    }
    return input;
  }

  void compute(nn::ConstView x, nn::View y, nn::Record& /*record*/) const override {
    const float* const slopes = parameter("weight").data();
    const nn::Index pixels = x.shape().elements_from(2);
    for (nn::Index i = 0; i < x.size(); ++i) y[i] = x[i] > 0 ? x[i] : slopes[i / pixels % channels_] * x[i];
  }

  void compute_gradients(const nn::Backward& pass, nn::Record& record) const override {
    const float* const slopes = parameter("weight").data();
    const nn::View dslopes = record.gradient(parameter("weight"));
    const nn::Index pixels = pass.x.shape().elements_from(2);
    for (nn::Index i = 0; i < pass.x.size(); ++i) {
      const nn::Index channel = i / pixels % channels_;
      pass.dx[i] = pass.x[i] > 0 ? pass.dy[i] : slopes[channel] * pass.dy[i];
      dslopes[channel] += std::min(pass.x[i], 0.0F) * pass.dy[i];
    }
  }

  nn::Index channels_;
};

TEST(Exercise5, PReLU) { MINICNN_EXPECT_LAYER(PReLU(3), {2, 3, 4, 5}); }

}  // namespace
