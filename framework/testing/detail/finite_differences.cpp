// Finite differences in float32, for functions with kinks.
//
// No one step suits every point: a large one crosses kinks, and a small one drowns in rounding. So several are
// tried, and each says how far it can be trusted. One that agrees clears the claim; it takes two sure ones to
// refute it.
#include <minicnn/framework/testing/detail/harness.hpp>

#include <array>

namespace minicnn::testing::detail {
namespace {

struct Estimate {
  double slope;
  double rounding;
  double roughness;  // near 0 on a smooth stretch, and about the size of the jump in slope near a kink
};

// From the secants between five points, `step` apart.
Estimate estimate_slope(const Probe& probe, FunctionRef<Tensor()> evaluate, const Tensor& dy, float step) {
  const float centre = probe.values[probe.elements.front()];
  const auto at = [&](float value) {
    for (const Index element : probe.elements) probe.values[element] = value;
    Tensor y = evaluate();
    for (const Index element : probe.elements) probe.values[element] = centre;
    return y;
  };
  std::array<double, 4> secants{};
  double changed = 1;  // the sum of dy^2 over the outputs that moved; the others cancel exactly
  float position = centre - 2 * step;
  Tensor before = at(position);
  for (int k = 0; k < 4; ++k) {
    const float next = centre + static_cast<float>(k - 1) * step;
    Tensor after = at(next);
    for (std::size_t i = 0; i < dy.size(); ++i) {
      const double rise = double{after.data()[i]} - before.data()[i];
      secants[k] += dy.data()[i] * rise / (double{next} - position);
      if (rise != 0) changed += dy.data()[i] * dy.data()[i] / 4;
    }
    before = std::move(after);
    position = next;
  }
  const auto [a, b, c, d] = secants;
  return {(7 * (b + c) - (a + d)) / 12,
          2 * std::numeric_limits<float>::epsilon() * root_mean_square(before) * std::sqrt(changed) / step,
          std::abs(a - 2 * b + c) + std::abs(b - 2 * c + d)};
}

}  // namespace

std::optional<double> refute(const Probe& probe, FunctionRef<Tensor()> evaluate, const Tensor& dy, double tolerance) {
  const double allowed = tolerance * std::max(std::abs(probe.claimed), probe.typical);
  const auto scale = static_cast<float>(root_mean_square(probe.values));
  float step = std::max(std::abs(probe.values[probe.elements.front()]), scale > 0 ? scale : 1) / 32;
  int refuting = 0;
  double surest = 0;
  double least_doubt = std::numeric_limits<double>::infinity();
  for (int attempt = 0; attempt < 9; ++attempt, step /= 2.5F) {
    const auto [slope, rounding, roughness] = estimate_slope(probe, evaluate, dy, step);
    const double error = std::abs(slope - probe.claimed);
    if (error <= allowed) return {};
    // A step out of the layer's domain gives NaN, which neither clears nor refutes.
    const double doubt = 4 * (rounding + roughness);
    if (error > allowed + doubt) {
      ++refuting;
      if (doubt < least_doubt) least_doubt = doubt, surest = slope;
    } else if (roughness <= 4 * rounding && refuting < 2) {
      return {};  // smooth as far as float32 can tell, and smaller steps are only noisier
    }
  }
  return refuting >= 2 ? std::optional(surest) : std::nullopt;
}

}  // namespace minicnn::testing::detail
