#include <minicnn/layers/activations.hpp>

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/kernels/activations.hpp>

#include <cmath>
#include <limits>

namespace minicnn {
namespace {

using kernels::Curve;

constexpr float kNoBound = std::numeric_limits<float>::infinity();

float float_option(const Config& config, const std::string& name) {
  return static_cast<float>(config.get<double>(name));
}

}  // namespace

std::string Activation::describe() const {
  auto [text, options] = config();
  for (const auto& [name, value] : options) text += fmt::format(", {} {:g}", name, std::get<double>(value));
  return text;
}

void Activation::compute(ConstView x, View y, Record& /*record*/) const {
  kernels::activate({curve_, a_, b_}, x.data(), nullptr, y.data(), x.size());
}

void Activation::compute_gradients(const Backward& pass, Record& /*record*/) const {
  kernels::activate({curve_, a_, b_}, pass.x.data(), pass.dy.data(), pass.dx.data(), pass.x.size());
}

LeakyReLU::LeakyReLU(float negative_slope) : LayerOf(Curve::leaky_relu, negative_slope) {
  if (!std::isfinite(negative_slope)) fail("LeakyReLU: expected a finite slope, got {}", negative_slope);
}
LeakyReLU LeakyReLU::from_config(const Config& config) { return LeakyReLU(float_option(config, "negative_slope")); }

Sigmoid::Sigmoid() : LayerOf(Curve::sigmoid) {}
Tanh::Tanh() : LayerOf(Curve::tanh) {}
SiLU::SiLU() : LayerOf(Curve::silu) {}
Hardswish::Hardswish() : LayerOf(Curve::hardswish) {}

GELU::GELU(const GeluOptions& options) : LayerOf(options.approximate ? Curve::gelu_tanh : Curve::gelu) {}
bool GELU::approximate() const { return curve() == Curve::gelu_tanh; }

Hardsigmoid::Hardsigmoid(float slope, float offset) : LayerOf(Curve::hardsigmoid, slope, offset) {
  if (!std::isfinite(slope) || !std::isfinite(offset)) {
    fail("Hardsigmoid: expected a finite slope and offset, got {} and {}", slope, offset);
  }
}
Hardsigmoid Hardsigmoid::from_config(const Config& config) {
  return Hardsigmoid(float_option(config, "slope"), float_option(config, "offset"));
}

Clamp::Clamp(float min, float max) : LayerOf(Curve::clamp, min, max) {
  if (!(min <= max && min < kNoBound && max > -kNoBound)) {
    fail("Clamp: expected a range that holds a number, got {} to {}", min, max);
  }
}

Clamp Clamp::from_config(const Config& config) {
  return {config.options.contains("min") ? float_option(config, "min") : -kNoBound,
          config.options.contains("max") ? float_option(config, "max") : kNoBound};
}

std::string Clamp::describe() const { return fmt::format("Clamp {:g} to {:g}", min(), max()); }

Config Clamp::config() const {
  Config result{"Clamp"};
  if (std::isfinite(min())) result.options["min"] = double{min()};
  if (std::isfinite(max())) result.options["max"] = double{max()};
  return result;
}

}  // namespace minicnn
