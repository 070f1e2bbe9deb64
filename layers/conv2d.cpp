#include <minicnn/layers/conv2d.hpp>

#include <minicnn/layers/detail/conv_block.hpp>
#include <minicnn/layers/detail/conv_options.hpp>

namespace minicnn {

Conv2D::Conv2D(Index in_channels, Index out_channels, const ConvOptions& options)
    : Conv2D(in_channels, out_channels, options.groups, detail::convolution_window("Conv2D", options)) {
  detail::expect_groups("Conv2D", in_channels, out_channels, groups_);
  add_random_weights({out_channels, in_channels / groups_, window_.kernel.height, window_.kernel.width},
                     options.bias ? out_channels : 0);
}

Conv2D Conv2D::from_config(const Config& config) {
  return {config.get<Index>("in_channels"), config.get<Index>("out_channels"),
          detail::convolution_options<ConvOptions>(config)};
}

Conv2D Conv2D::with_weights(Tensor weight, Tensor bias) const {
  expect_same_shape(this->weight().shape(), weight.shape());
  expect_same_shape({out_channels_}, bias.shape());
  Conv2D result(in_channels_, out_channels_, groups_, window_);
  result.add_weights(std::move(weight), std::move(bias));
  return result;
}

Config Conv2D::config() const { return detail::convolution_config("Conv2D", *this); }
std::string Conv2D::describe() const { return detail::describe_convolution("Conv2D", *this); }
Traits Conv2D::traits() const { return detail::ConvBlock{*this}.traits(); }

Index Conv2D::multiplications(const Shape& input) const {
  return output_shape(input).elements() * weight().shape().elements_from(1);
}

Shape Conv2D::infer_shape(const Shape& input) const {
  detail::expect_channels(input, in_channels_);
  const Sweep sweep = window_.over(input);
  return {input[0], out_channels_, sweep.rows.output, sweep.columns.output};
}

// A convolution on its own is a fused block with nothing behind it.
void Conv2D::compute(ConstView x, View y, Record& record) const { detail::ConvBlock{*this}.forward(x, y, record); }

void Conv2D::compute_gradients(const Backward& pass, Record& record) const {
  detail::ConvBlock{*this}.backward(pass, record);
}

}  // namespace minicnn
