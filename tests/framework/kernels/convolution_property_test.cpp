#include <minicnn/layers/conv2d.hpp>
#include <minicnn/layers/conv_transpose2d.hpp>
#include <minicnn/layers/linear.hpp>

#include "support/expect.hpp"
#include "support/properties.hpp"

namespace minicnn::testing {
namespace {

// A sum of a few terms can cancel to nearly nothing, so an offset keeps each result's size meaningful.
Tensor noise(Random& random, const Shape& shape) { return random.normal(shape, 0.3F); }

void check_against_reference(const Conv2D& conv, const Shape& input) {
  Random random(pick(0, 999));
  const Tensor x = noise(random, input);
  const Tensor dy = noise(random, require_fit(conv, input));
  for (const Parameter& parameter : conv.parameters()) parameter.set(noise(random, parameter.shape()));
  const Sweep sweep = conv.window().over(input);
  const Exact weight = conv.weight().value();
  const Exact y =
      reference::conv_2d(x, weight, conv.has_bias() ? conv.bias().value() : filled({conv.out_channels()}, 0), sweep);
  const auto expected = reference::conv_2d_gradients(x, weight, dy, sweep);

  Context context;
  const Results got = run_in_layouts(conv, x, dy, context, pick_layout(), pick_layout());
  RC_LOG() << conv.describe() << " on " << input;
  RC_ASSERT(relative_error(got.y, y) < kAccuracy);
  RC_ASSERT(relative_error(conv(x), y) < kAccuracy);
  RC_ASSERT(relative_error(got.dx, expected.x) < kAccuracy);
  RC_ASSERT(relative_error(context.gradient(conv.weight()), expected.weight) < kAccuracy);
  if (conv.has_bias()) RC_ASSERT(relative_error(context.gradient(conv.bias()), expected.bias) < kAccuracy);
}

ConvOptions pick_options(Index groups) {
  return {.kernel = {pick(1, 4), pick(1, 5)},
          .stride = {pick({1, 1, 2, 3}), pick({1, 1, 2, 4})},
          .padding = pick(0, 4) == 0 ? same : Padding{pick(0, 2), pick(0, 3), pick(0, 3), pick(0, 2)},
          .dilation = {pick({1, 1, 2}), pick({1, 1, 3})},
          .groups = groups,
          .bias = pick_bool()};
}

TEST(ConvolutionProperty, AnyOptionsMatchThePlainLoops) {
  check_property(150, [] {
    const Index groups = pick({1, 1, 1, 2, 3});
    const Conv2D conv(groups * pick({1, 2, 3, 8, 9}), groups * pick({1, 5, 8, 16, 17, 35, 70}), pick_options(groups));
    check_against_reference(conv, {pick(1, 3), conv.in_channels(), pick(1, 11), pick(1, 13)});
  });
}

TEST(ConvolutionProperty, DepthwiseMatchesAtEveryChannelCount) {
  check_property(120, [] {
    const Index channels = pick(2, 70);
    const ConvOptions usual{.kernel = pick({3, 3, 5}), .stride = pick(1, 2), .padding = pick(0, 2), .groups = channels};
    const Conv2D conv(channels, channels, pick_bool() ? usual : pick_options(channels));
    check_against_reference(conv, {pick(1, 4), channels, pick(1, 14), pick(1, 19)});
  });
}

TEST(ConvolutionProperty, WinogradShapesMatchAroundTileEdges) {
  check_property(40, [] {
    const Conv2D conv(pick({15, 16, 24, 33}), pick({16, 17, 31, 48}),
                      {.kernel = pick({3, 5}), .padding = {pick(0, 3), pick(0, 5), pick(0, 1), pick(0, 2)}});
    check_against_reference(conv, {pick(2, 6), conv.in_channels(), pick(6, 13), pick(6, 13)});
  });
}

TEST(ConvolutionProperty, NarrowGroupsMatch) {
  check_property(20, [] {
    const Index groups = pick({4, 8});
    const Conv2D conv(groups * pick(2, 4), groups * pick(1, 3),
                      {.kernel = pick({3, 5}), .padding = pick(0, 2), .groups = groups});
    check_against_reference(conv, {pick(1, 4), conv.in_channels(), pick(8, 16), pick(8, 16)});
  });
}

TEST(ConvolutionProperty, ManyChunksAndLongSumsMatch) {
  check_property(4, [] {
    check_against_reference(Conv2D(1, 6, {.kernel = 5, .padding = 2}), {pick(20, 40), 1, 28, 28});
    const Index channels = pick(330, 700);
    check_against_reference(Conv2D(channels, 9, 1), {2, channels, 7, 7});
    check_against_reference(Conv2D(16, 16, {.kernel = 3, .padding = 1}), {pick(1, 5), 16, 40, pick(33, 44)});
  });
}

TEST(ConvolutionProperty, TransposeIsTheGradientOfConvolution) {
  check_property(80, [] {
    const Index groups = pick({1, 1, 2});
    const Index stride = pick(1, 3);
    const ConvTranspose2D layer(groups * pick({1, 3, 16}), groups * pick({1, 4, 17}),
                                {.kernel = {pick(1, 4), 3},
                                 .stride = stride,
                                 .padding = {pick(0, 2), pick(0, 1)},
                                 .output_padding = pick(0, stride - 1),
                                 .dilation = pick({1, 1, 2}),
                                 .groups = groups});
    Random random(1);
    const Tensor x = noise(random, {pick(1, 3), layer.in_channels(), pick(1, 8), pick(1, 8)});
    const Tensor dy = noise(random, require_fit(layer, x.shape()));
    layer.bias().set(filled({layer.out_channels()}, 2));
    Context context;
    const Results got = run_in_layouts(layer, x, dy, context, pick_layout(), pick_layout());

    const Sweep sweep = layer.window().over(dy.shape());
    const auto reverse = reference::conv_2d_gradients(dy, layer.weight().value(), x, sweep);
    RC_ASSERT(relative_error(got.y, reverse.x + 2) < kAccuracy);
    RC_ASSERT(relative_error(context.gradient(layer.weight()), reverse.weight) < kAccuracy);
    RC_ASSERT(relative_error(got.dx, reference::conv_2d(dy, layer.weight().value(), filled({layer.in_channels()}, 0),
                                                        sweep)) < kAccuracy);
  });
}

TEST(ConvolutionProperty, LinearIsAConvolutionOfOnePixel) {
  check_property(120, [] {
    const Linear linear(pick({1, 7, 16, 33, 321, 700}), pick(1, 140));
    const Index rows = pick({1, 1, 2, 5, 6, 7, 8, 9, 13, 14, 200});
    Random random(2);
    for (const Parameter& parameter : linear.parameters()) parameter.set(noise(random, parameter.shape()));
    const Tensor x = noise(random, {rows, linear.in_features()});
    const Tensor dy = noise(random, {rows, linear.out_features()});
    Context context;
    const Results got = run_in_layouts(linear, x, dy, context, Layout::row_major, Layout::row_major);

    const auto pixel = [](const Tensor& matrix) {
      return Exact(to_tensor(ConstView(matrix).reshaped({matrix.shape(0), matrix.shape(1), 1, 1})));
    };
    const Exact weight = pixel(linear.weight().value());
    const auto expected = reference::conv_2d_gradients(pixel(x), weight, pixel(dy), {});
    RC_ASSERT(relative_error(pixel(got.y), reference::conv_2d(pixel(x), weight, linear.bias().value(), {})) <
              kAccuracy);
    RC_ASSERT(relative_error(pixel(got.dx), expected.x) < kAccuracy);
    RC_ASSERT(relative_error(pixel(context.gradient(linear.weight())), expected.weight) < kAccuracy);
    RC_ASSERT(relative_error(context.gradient(linear.bias()), expected.bias) < kAccuracy);
  });
}

TEST(ConvolutionProperty, ANanOrInfinitySpoilsOnlyTheWindowsThatHoldIt) {
  check_property(60, [] {
    const Index in = pick({2, 16, 20}), groups = pick({1, 1, 1, in / 2, in});
    const Index out = groups > 1 ? in : pick({2, 4, 6, 32});
    const Conv2D conv(in, out, {.kernel = pick({3, 5}), .stride = pick({1, 1, 2}), .padding = same, .groups = groups});
    Random random(3);
    Tensor x = noise(random, {2, in, 16, 16});
    Tensor dy = noise(random, conv.output_shape(x.shape()));
    // Inside the border: there, skipping the padding and multiplying by its zeros are the same.
    (pick_bool() ? x : dy)(pick(0, 1), pick(0, 1), pick(2, 5), pick(2, 5)) = pick_bool() ? kNan : kInfinity;
    Context context;
    const Results got = run_in_layouts(conv, x, dy, context, pick_layout(), pick_layout());

    const Sweep sweep = conv.window().over(x.shape());
    const auto expected = reference::conv_2d_gradients(x, conv.weight().value(), dy, sweep);
    RC_ASSERT(relative_error(got.y, reference::conv_2d(x, conv.weight().value(), conv.bias().value(), sweep)) <
              kAccuracy);
    RC_ASSERT(relative_error(got.dx, expected.x) < kAccuracy);
    RC_ASSERT(relative_error(context.gradient(conv.weight()), expected.weight) < kAccuracy);
  });
}

}  // namespace
}  // namespace minicnn::testing
