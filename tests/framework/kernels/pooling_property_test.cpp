#include <minicnn/layers/adaptive_pool2d.hpp>
#include <minicnn/layers/max_pool2d.hpp>
#include <minicnn/layers/pooling_functions.hpp>

#include "support/expect.hpp"
#include "support/properties.hpp"

namespace minicnn::testing {
namespace {

Window pick_window() {
  if (pick(0, 3) == 0) return {.kernel = pick(2, 3), .stride = 2, .padding = pick(0, 1), .ceil_mode = pick_bool()};
  if (pick(0, 5) == 0)
    return {.kernel = pick(5, 9), .stride = pick(1, 2), .padding = pick(0, 4), .ceil_mode = pick_bool()};
  return {.kernel = {pick(1, 4), pick(1, 5)},
          .stride = {pick(1, 3), pick(1, 4)},
          .padding = pick(0, 4) == 0 ? same : Padding{pick(0, 1), pick(0, 2), pick(0, 2), pick(0, 1)},
          .dilation = {pick({1, 1, 2}), pick({1, 1, 3})},
          .ceil_mode = pick_bool()};
}

Shape pick_shape() {
  if (pick(0, 15) == 0) return {1, 2, pick(60, 130), pick(100, 170)};  // planes of several bands
  return {pick(1, 3), pick_bool() ? pick(1, 9) : pick({15, 16, 17, 33, 49, 67}), pick(1, 12), pick(1, 40)};
}

// Few distinct values, so that ties are common; sometimes with NaNs and infinities among them.
Tensor pick_values(const Shape& shape) {
  Random random(pick(0, 999));
  const Index special = pick({0, 0, 2, 50, 95});
  const float odd[] = {-kInfinity, special == 95 ? -kInfinity : kNan, special == 95 ? -kInfinity : kInfinity};
  Tensor x = uninitialized(shape);
  for (float& value : View(x)) {
    value = random.below(100) < special ? odd[random.below(3)] : static_cast<float>(random.below(9) - 6);
  }
  return x;
}

void check_max(const MaxPooling& pool, const Shape& input) {
  const Tensor dy = Random(1).uniform(require_fit(pool, input), 1, 2);
  const Tensor x = pick_values(input);
  const Indices indices = reference::argmax_2d(x, pool.sweep(input));
  const Layout layout = pick_layout();
  Context context;
  const Results got = run_in_layouts(pool, x, dy, context, layout, pick(0, 5) == 0 ? pick_layout() : layout);
  const Laid inferred(Shape(dy.shape()), layout);
  pool(Laid(x, layout).view, inferred.view);

  RC_LOG() << pool.describe() << " on " << input;
  RC_ASSERT(flat(pool.indices(context)) == flat(indices));
  RC_ASSERT(relative_error(got.y, reference::gather_2d(x, indices)) == 0);
  RC_ASSERT(relative_error(inferred.values(), got.y) == 0);
  RC_ASSERT(relative_error(got.dx, reference::scatter_2d(dy, indices, input)) < kAccuracy);
}

void check_average(const AveragePooling& pool, const Shape& input, bool count_include_pad = true) {
  const Tensor dy = Random(1).uniform(require_fit(pool, input), 1, 2);
  const Tensor x = Random(2).uniform(input, 0, 1);
  const Layout layout = pick_layout();
  Context context;
  const Results got = run_in_layouts(pool, x, dy, context, layout, layout);
  RC_LOG() << pool.describe() << " on " << input;
  RC_ASSERT(relative_error(got.y, reference::avg_pool_2d(x, pool.sweep(input), count_include_pad)) < kAccuracy);
  RC_ASSERT(relative_error(got.dx, reference::avg_pool_2d_gradient(dy, pool.sweep(input), count_include_pad)) <
            kAccuracy);
}

TEST(PoolingProperty, MaxMatchesThePlainLoops) {
  check_property(400, [] { check_max(MaxPool2D(pick_window()), pick_shape()); });
}

TEST(PoolingProperty, AverageMatchesThePlainLoops) {
  check_property(300, [] {
    const bool count_include_pad = pick_bool();
    check_average(AvgPool2D(pick_window(), count_include_pad), pick_shape(), count_include_pad);
  });
}

TEST(PoolingProperty, AdaptiveAndGlobalMatchThePlainLoops) {
  check_property(150, [] {
    const Extent size = pick_bool() ? Extent{1} : Extent{pick(1, 5), pick(1, 7)};
    check_max(AdaptiveMaxPool2D(size), pick_shape());
    check_average(AdaptiveAvgPool2D(size), pick_shape());
  });
}

TEST(PoolingProperty, GlobalAverageOfAMillionCellsStaysAccurate) {
  check_property(2, [] { check_average(AdaptiveAvgPool2D(1), {1, 2, 1000, 1000}); });
}

template <class T>
void check_functions() {
  check_property(40, [] {
    const Window window = pick_window();
    const Shape input{1, pick(1, 3), pick(1, 9), pick(1, 150)};
    require_fit(MaxPool2D(window), input);
    // The type's lowest value is among them: it must still beat the padding.
    const T choices[] = {std::is_floating_point_v<T> || sizeof(T) > 4 ? T{0} : std::numeric_limits<T>::lowest(), T{1},
                         T{100}, static_cast<T>(sizeof(T) > 4 ? 127 : std::numeric_limits<T>::max())};
    Random random(pick(0, 99));
    xt::xarray<T> x = uninitialized<T>(input);
    for (T& value : x.storage()) value = choices[random.below(4)];

    const Sweep sweep = MaxPool2D(window).sweep(input);
    const auto [values, indices] = max_pool_2d_with_indices(x, window);
    RC_ASSERT(flat(indices) == flat(reference::argmax_2d(x, sweep)));
    RC_ASSERT(relative_error(values, reference::gather_2d(x, indices)) == 0);
    RC_ASSERT(flat(max_pool_2d(x, window)) == flat(values));

    const auto means =
        avg_pool_2d(x, {{}, window.kernel, window.stride, window.padding, window.dilation, window.ceil_mode});
    const Exact exact = reference::avg_pool_2d(x, sweep, true);
    for (std::size_t i = 0; i < exact.size(); ++i) {
      const double mean = exact.data()[i];  // nudged, so that rounding in the oracle cannot cross an integer
      const double expected = std::is_integral_v<T> ? std::trunc(mean + std::copysign(1e-4, mean)) : mean;
      RC_ASSERT(std::abs(static_cast<double>(means.data()[i]) - expected) < 1e-12 * (1 + std::abs(mean)));
    }
  });
}

TEST(PoolingProperty, FunctionsKeepEveryElementType) {
  check_functions<double>();
  check_functions<std::uint8_t>();
  check_functions<std::int8_t>();
  check_functions<std::int16_t>();
  check_functions<std::uint32_t>();
  check_functions<long long>();
}

}  // namespace
}  // namespace minicnn::testing
