// Seeded property tests that run on every SIMD target of this machine.
#pragma once

#include <minicnn/framework/layer.hpp>
#include <minicnn/framework/testing/reference.hpp>

#include <hwy/targets.h>
#include <rapidcheck.h>

#include <gtest/gtest.h>

#include <functional>
#include <sstream>

namespace minicnn::testing {

/// The accuracy that every layer promises, as a relative L2 error against float64.
constexpr double kAccuracy = 1e-5;

/// Runs `body` once with each instruction set that the kernels dispatch to.
inline void on_every_target(const std::function<void()>& body) {
  constexpr std::int64_t kCompiled = HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_STATIC_TARGET;
  for (std::int64_t left = hwy::SupportedTargets() & kCompiled; left != 0; left &= left - 1) {
    const std::int64_t target = left & -left;
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

/// Checks a RapidCheck property on the same `cases` cases on every target. A failure is shrunk and printed.
inline void check_property(int cases, const std::function<void()>& property) {
  setenv("RC_PARAMS", "seed=1", 0);  // the same cases every time, unless the caller asks for another seed
  rc::detail::TestParams parameters = rc::detail::configuration().testParams;
  parameters.maxSuccess = cases;
  on_every_target([&] {
    struct : rc::detail::TestListener {
      void onTestCaseFinished(const rc::detail::CaseDescription&) override {}
      void onShrinkTried(const rc::detail::CaseDescription&, bool) override {}
      void onTestFinished(const rc::detail::TestMetadata&, const rc::detail::TestResult&) override {}
    } quiet;
    const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, parameters, quiet);
    if (result.is<rc::detail::SuccessResult>()) return;
    std::ostringstream message;
    rc::detail::printResultMessage(result, message);
    ADD_FAILURE() << message.str();
  });
}

/// A number from `low` to `high`, inside a property.
inline Index pick(Index low, Index high) { return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1)); }
inline Index pick(std::vector<Index> choices) { return choices[pick(0, std::ssize(choices) - 1)]; }
inline bool pick_bool() { return pick(0, 1) == 1; }
inline Layout pick_layout() { return pick_bool() ? Layout::channels_last : Layout::row_major; }

/// Discards the case unless `layer` takes the shape.
inline Shape require_fit(const Layer& layer, const Shape& input) {
  try {
    return layer.output_shape(input);
  } catch (const Error&) {
    RC_DISCARD("the input does not fit");
  }
}

/// A tensor in a layout, in memory of exactly its size, so that the sanitizers see any access past it.
struct Laid {
  Laid(const Tensor& values, Layout layout) : memory(values), view(memory.data(), values.shape(), layout) {
    copy(values, view);
  }
  Laid(const Shape& shape, Layout layout) : Laid(filled(shape, std::numeric_limits<float>::quiet_NaN()), layout) {}
  Laid(const Laid&) = delete;

  Tensor values() const { return to_tensor(view); }

  Tensor memory;
  View view;
};

struct Results {
  Tensor y;
  Tensor dx;
};

/// Forward and backward, with x and dx in one layout, and y and dy in another.
inline Results run_in_layouts(const Layer& layer, const Tensor& x, const Tensor& dy, Context& context, Layout in,
                              Layout out) {
  const Laid laid_x(x, in), laid_dy(dy, out), y(Shape(dy.shape()), out), dx(Shape(x.shape()), in);
  layer.forward(laid_x.view, y.view, context);
  layer.backward(laid_dy.view, dx.view, context);
  return {y.values(), dx.values()};
}

}  // namespace minicnn::testing
