// A layer from outside the library, its test, and a model that trains with it. See docs/guide/5-your-own-layer.md.
#include <minicnn/framework/testing/gtest.hpp>
#include <minicnn/minicnn.hpp>

namespace nn = minicnn;

// [layer]
// y = x * sigmoid(beta * x), where beta is learned.
class Swish : public nn::LayerOf<Swish> {
 public:
  Swish() { add_parameter("beta", nn::Tensor{1}); }
  std::string describe() const override { return "Swish"; }

 private:
  float beta() const { return parameter("beta").data()[0]; }
  float gate(float x) const { return 1 / (1 + std::exp(-beta() * x)); }

  nn::Shape infer_shape(const nn::Shape& input) const override { return input; }

  void compute(nn::ConstView x, nn::View y, nn::Record& /*record*/) const override {
    for (nn::Index i = 0; i < x.size(); ++i) y[i] = x[i] * gate(x[i]);
  }

  void compute_gradients(const nn::Backward& pass, nn::Record& record) const override {
    const nn::View dbeta = record.gradient(parameter("beta"));
    for (nn::Index i = 0; i < pass.x.size(); ++i) {
      const float x = pass.x[i], g = gate(x);
      pass.dx[i] = pass.dy[i] * (g + beta() * x * g * (1 - g));  // dx is assigned
      dbeta[0] += pass.dy[i] * x * x * g * (1 - g);              // a parameter's gradient is added to
    }
  }
};

TEST(Swish, IsSound) { MINICNN_EXPECT_LAYER(Swish(), {2, 3, 4, 5}); }
// [end]

// [training]
TEST(Swish, TrainsInsideASequential) {
  const nn::Tensor images = {{{{1, 1}, {0, 0}}}, {{{0, 0}, {1, 1}}}, {{{1, 0}, {1, 0}}}, {{{0, 1}, {0, 1}}}};
  const nn::Labels labels = {0, 0, 1, 1};  // a row or a column: no linear model can tell

  nn::manual_seed(0);
  const nn::Sequential model{nn::Conv2D(1, 8, 2), Swish(), nn::Flatten(), nn::Linear(8, 2)};
  nn::Adam optimizer(model.parameters(), {.learning_rate = 0.05});
  nn::Context context;
  for (int step = 0; step < 200; ++step) {
    const auto [loss, gradient] = nn::cross_entropy(model.forward(images, context), labels);
    model.backward_parameters(gradient, context);
    optimizer.step(context);
  }
  EXPECT_LT(nn::cross_entropy(model(images), labels).value, 0.01);
  EXPECT_NE(model.parameter("1.beta").data()[0], 1);  // layer 1's beta was trained too
}
// [end]
