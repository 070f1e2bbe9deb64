#include <minicnn/framework/training/schedules.hpp>

#include <minicnn/framework/detail/fail.hpp>

#include <cmath>
#include <numbers>

namespace minicnn {
namespace {

// From `from` to `to` as `done` goes from 0 to `length`, and `to` from then on.
double along_cosine(double from, double to, double done, double length) {
  return done >= length ? to : to + (from - to) * (1 + std::cos(std::numbers::pi * done / length)) / 2;
}

}  // namespace

Schedule one_cycle(const OneCycleOptions& options) {
  if (!(options.warm_up >= 0 && options.warm_up <= 1 && options.start_divisor > 0 && options.end_divisor > 0)) {
    fail("one_cycle: expected a warm-up from 0 to 1 and divisors above 0, got {}, {} and {}", options.warm_up,
         options.start_divisor, options.end_divisor);
  }
  return [options](const RunPosition& at) {
    const auto step = static_cast<double>(at.step);
    const auto steps = static_cast<double>(at.steps);
    const double peak = options.warm_up * steps - 1;
    const auto cycle = [&](double first, double middle, double last) {
      return step <= peak ? along_cosine(first, middle, step, peak)
                          : along_cosine(middle, last, step - peak, steps - 1 - peak);
    };
    Pace pace{cycle(1 / options.start_divisor, 1, 1 / options.start_divisor / options.end_divisor)};
    if (options.cycle_momentum) pace.momentum = cycle(0.95, 0.85, 0.95);
    return pace;
  };
}

Schedule step_decay(Index epochs, double factor) {
  if (epochs < 1 || !(factor >= 0)) {
    fail("step_decay: expected at least 1 epoch and a factor from 0 up, got {} and {}", epochs, factor);
  }
  return [=](const RunPosition& at) {
    const Index decays = at.step / at.steps_per_epoch / epochs;
    return Pace{std::pow(factor, static_cast<double>(decays))};
  };
}

Schedule cosine_decay(double final_factor) {
  if (!(final_factor >= 0)) fail("cosine_decay: expected a final factor from 0 up, got {}", final_factor);
  return [=](const RunPosition& at) {
    return Pace{along_cosine(1, final_factor, static_cast<double>(at.step), static_cast<double>(at.steps))};
  };
}

}  // namespace minicnn
