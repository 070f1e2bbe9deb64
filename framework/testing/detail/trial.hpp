// One forward and backward pass, watched for what no layer may do.
#pragma once

#include <minicnn/framework/testing/detail/harness.hpp>

namespace minicnn::testing::detail {

struct Example {
  Tensor x;
  Tensor dy;
};

/// y, dx, and then the gradient of each weight.
struct Result {
  std::string name;
  Tensor values;
};
using Results = std::vector<Result>;

/// It is an error, which names the element, unless the two agree to the bit or within a relative `tolerance`.
/// `floor` is a size below which values are taken as rounding.
inline void expect_match(std::string_view name, const Tensor& got, std::string_view how, const Tensor& expected,
                         std::string_view otherwise, double tolerance = 0, double floor = 0) {
  const ConstView a = got, b = expected;
  const double typical = std::max(root_mean_square(b), floor);
  for (Index i = 0; i < a.size(); ++i) {
    const double allowed = tolerance * std::max<double>(typical, std::abs(b[i]));
    if (same_bits(a[i], b[i]) || std::abs(a[i] - b[i]) <= allowed) continue;
    fail("{} is {} {}, but {} {}", element_name(name, a.shape(), i), a[i], how, b[i], otherwise);
  }
}

inline void expect_match(const Results& got, std::string_view how, const Results& expected, std::string_view otherwise,
                         double tolerance = 0) {
  // A gradient may be nothing but the rounding of terms that cancel, as a bias's is in front of a BatchNorm.
  double floor = 0;
  for (std::size_t i = 2; i < expected.size(); ++i) floor = std::max(floor, root_mean_square(expected[i].values));
  for (std::size_t i = 0; i < std::min(got.size(), expected.size()); ++i) {
    if (got[i].name.empty()) continue;
    expect_match(got[i].name, got[i].values, how, expected[i].values, otherwise, tolerance, i < 2 ? 0 : floor);
  }
}

/// The weights that backward should reach, each once.
inline std::vector<NamedParameter> trainable_weights(const Layer& layer) {
  std::vector<NamedParameter> found;
  for (const NamedParameter& each : layer.state()) {
    const bool is_new = std::ranges::find(found, each.parameter, &NamedParameter::parameter) == found.end();
    if (each.parameter.trainable() && is_new) found.push_back(each);
  }
  return found;
}

struct TrialOptions {
  Layout in = Layout::row_major;   ///< of x and dx
  Layout out = Layout::row_major;  ///< of y and dy
  float fill = kUnwritten;         ///< what y and dx hold at first
};

class Trial {
 public:
  Trial(const std::shared_ptr<Layer>& layer, const Example& example, const TrialOptions& options = {})
      : harness_(layer),
        margin_(std::ssize(example.x) + std::ssize(example.dy) + 64),
        x(example.x, options.in, margin_),
        y(filled(example.dy.shape(), options.fill), options.out, margin_),
        dy(example.dy, options.out, margin_),
        dx(filled(example.x.shape(), options.fill), options.in, margin_) {}

  /// Without a context, inference. Each pass draws the same random numbers.
  Tensor forward(Context* context) {
    if (context != nullptr) context->reseed(0);
    harness_.run_forward(x.view(), y.view(), context);
    return y.values("y");
  }

  Results backward(Context& context, bool with_dx = true) {
    Results results = {{"y", y.values("y")}};
    harness_.run_backward(dy.view(), with_dx ? dx.view() : View(), context);
    results.push_back({with_dx ? "dx" : "", dx.values("dx")});
    for (const auto& [name, weight] : trainable_weights(harness_)) {
      results.push_back({"the gradient of " + name, context.gradient(weight)});
    }
    return results;
  }

  Results run(Context& context) {
    forward(&context);
    return backward(context);
  }
  Results run(bool training = true) {
    Context context({.training = training, .seed = 0});
    return run(context);
  }

 private:
  Harness harness_;
  Index margin_;

 public:
  Guarded x, y, dy, dx;
};

}  // namespace minicnn::testing::detail
