#include <minicnn/layers/conv_transpose2d.hpp>

#include <minicnn/framework/kernels/channels.hpp>
#include <minicnn/layers/detail/conv_options.hpp>
#include <minicnn/layers/detail/convolver.hpp>
#include <minicnn/layers/detail/sums.hpp>

namespace minicnn {

ConvTranspose2D::ConvTranspose2D(Index in_channels, Index out_channels, const ConvTransposeOptions& options)
    : in_channels_(in_channels),
      out_channels_(out_channels),
      groups_(options.groups),
      window_(detail::convolution_window("ConvTranspose2D", options)),
      output_padding_(options.output_padding) {
  detail::expect_groups("ConvTranspose2D", in_channels, out_channels, groups_);
  Padding& padding = window_.padding;
  const auto settle = [&](Index Extent::* axis, Index& before, Index& after) {
    Index& extra = output_padding_.*axis;
    const Index stride = window_.stride.*axis;
    if (extra < 0 || extra >= std::max(stride, window_.dilation.*axis)) {
      fail("ConvTranspose2D: expected an output padding from 0 to below the stride or the dilation, got {}", extra);
    }
    if (padding.rule == Padding::Rule::given) return;
    const Index excess = window_.dilation.*axis * (window_.kernel.*axis - 1) + 1 + extra - stride;
    const Index cut = std::max<Index>(excess, 0);
    before = padding.rule == Padding::Rule::same ? cut / 2 : cut - cut / 2;
    after = cut - before;
    extra += cut - excess;
  };
  settle(&Extent::height, padding.top, padding.bottom);
  settle(&Extent::width, padding.left, padding.right);
  padding.rule = Padding::Rule::given;
  add_random_weights({in_channels, out_channels / groups_, window_.kernel.height, window_.kernel.width},
                     options.bias ? out_channels : 0);
}

ConvTranspose2D ConvTranspose2D::from_config(const Config& config) {
  auto options = detail::convolution_options<ConvTransposeOptions>(config);
  const auto& extra = config.get_list("output_padding", 2);
  options.output_padding = {extra[0], extra[1]};
  return {config.get<Index>("in_channels"), config.get<Index>("out_channels"), options};
}

Config ConvTranspose2D::config() const {
  Config result = detail::convolution_config("ConvTranspose2D", *this);
  result.options["output_padding"] = std::vector{output_padding_.height, output_padding_.width};
  return result;
}

std::string ConvTranspose2D::describe() const { return detail::describe_convolution("ConvTranspose2D", *this); }

Traits ConvTranspose2D::traits() const {
  return {.needs_output = false,
          .can_skip_dx = true,
          .layouts = Layouts::channels_last,
          .per_sample = true,
          .sample_rank = 3};
}

Index ConvTranspose2D::multiplications(const Shape& input) const {
  return input.elements() * weight().shape().elements_from(1);
}

Sweep ConvTranspose2D::reverse_sweep(const Shape& input) const {
  const auto along = [&](Index Extent::* axis, Index cells, Index before, Index after) {
    if (cells > Window::kLimit) fail("expected images of at most {} cells a side, got {}", Window::kLimit, input);
    AxisSweep sweep{0, cells, window_.kernel.*axis, window_.stride.*axis, window_.dilation.*axis, before, after};
    sweep.input = sweep.reach() - before - after + output_padding_.*axis;
    if (sweep.input < 1) fail("expected an input that leaves an output once the padding is cut, got {}", input);
    return sweep;
  };
  const Padding& padding = window_.padding;
  return {along(&Extent::height, input[2], padding.top, padding.bottom),
          along(&Extent::width, input[3], padding.left, padding.right)};
}

Shape ConvTranspose2D::infer_shape(const Shape& input) const {
  detail::expect_channels(input, in_channels_);
  const Sweep sweep = reverse_sweep(input);
  return {input[0], out_channels_, sweep.rows.input, sweep.columns.input};
}

void ConvTranspose2D::compute(ConstView x, View y, Record& /*record*/) const {
  const detail::Convolver reverse({out_channels_, in_channels_, groups_, reverse_sweep(x.shape())}, weight(),
                                  x.shape()[0]);
  reverse.backward({}, [&](const detail::Chunk& chunk, Scratch&) { return chunk.of(x); }, y, {}, detail::kIgnoreChunks);
  if (!has_bias()) return;
  Scratch scratch;
  float* const zeros = scratch.reserve(2 * out_channels_);
  float* const ones = std::fill_n(zeros, out_channels_, 0.0F);
  std::fill_n(ones, out_channels_, 1.0F);
  kernels::apply_affine(y.data(), {y.size() / out_channels_, out_channels_}, {zeros, ones, bias().data()}, y.data());
}

void ConvTranspose2D::compute_gradients(const Backward& pass, Record& record) const {
  const Shape& input = pass.x.shape();
  const detail::Convolver reverse({out_channels_, in_channels_, groups_, reverse_sweep(input)}, weight(), input[0]);
  if (pass.dx) reverse.forward(pass.dy, pass.dx, {}, detail::kIgnoreChunks);
  if (weight().trainable()) {
    reverse.backward(
        pass.dy, [&](const detail::Chunk& chunk, Scratch&) { return chunk.of(pass.x); }, {}, record.gradient(weight()),
        detail::kIgnoreChunks);
  }
  if (has_bias()) {
    const detail::PartialSums sums(1, out_channels_);
    kernels::add_sums(pass.dy.data(), {pass.dy.size() / out_channels_, out_channels_}, sums.start(0));
    detail::add_to(sums.total(), record.gradient(bias()));
  }
}

}  // namespace minicnn
