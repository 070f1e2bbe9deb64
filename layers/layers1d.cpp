#include <minicnn/layers/layers1d.hpp>

#include <minicnn/layers/detail/conv_options.hpp>

namespace minicnn {
namespace {

template <class Options>
Window row_window(std::string_view owner, const Options& options, Index stride, bool ceil_mode) {
  const Padding& padding = options.padding.of_row;
  if (padding.top != 0 || padding.bottom != 0) fail("{}: expected padding along the sequence only", owner);
  return Window{{}, {1, options.kernel}, {1, stride}, padding, {1, options.dilation}, ceil_mode}.checked(owner, 1);
}

template <class Options>
Window row_pooling_window(std::string_view owner, const Options& options) {
  return row_window(owner, options, options.stride.value_or(options.kernel), options.ceil_mode);
}

template <class Options>
Options row_options(const Config& config) {
  const Window window = Window::from_config(config);
  if (window.kernel.height != 1) fail("{}: expected a kernel 1 row high, got {}", config.type, window.kernel.height);
  Options options{.kernel = window.kernel.width,
                  .stride = window.stride.width,
                  .padding = window.padding,
                  .dilation = window.dilation.width};
  if constexpr (requires { options.ceil_mode; }) options.ceil_mode = window.ceil_mode;
  return options;
}

// As Window::describe, with one number where that has two.
std::string describe_row(const Window& window, Index default_stride) {
  const Padding& sides = window.padding;
  const Window square{{},
                      1,
                      window.stride.width,
                      sides.left == sides.right && sides.left != 0 ? Padding(sides.left) : sides,
                      window.dilation.width,
                      window.ceil_mode};
  return fmt::format("kernel {}{}", window.kernel.width, square.describe(default_stride).substr(std::size("1x1") - 1));
}

}  // namespace

Conv1D::Conv1D(Index in_channels, Index out_channels, const Conv1DOptions& options)
    : LayerOf(in_channels, out_channels, options.groups, row_window("Conv1D", options, options.stride, false)) {
  detail::expect_groups("Conv1D", in_channels, out_channels, options.groups);
  add_random_weights({out_channels, in_channels / options.groups, options.kernel}, options.bias ? out_channels : 0);
}

Conv1D Conv1D::from_config(const Config& config) {
  auto options = row_options<Conv1DOptions>(config);
  options.groups = config.get<Index>("groups");
  options.bias = config.get<bool>("bias");
  return {config.get<Index>("in_channels"), config.get<Index>("out_channels"), options};
}

std::string Conv1D::describe() const {
  return fmt::format("Conv1D {} -> {}, {}{}{}", in_channels(), out_channels(), describe_row(window(), 1),
                     groups() == 1 ? "" : fmt::format(", {} groups", groups()), has_bias() ? "" : ", no bias");
}

MaxPool1D::MaxPool1D(const MaxPool1DOptions& options) : LayerOf(row_pooling_window("MaxPool1D", options)) {}
MaxPool1D MaxPool1D::from_config(const Config& config) { return MaxPool1D(row_options<MaxPool1DOptions>(config)); }
std::string MaxPool1D::describe() const { return "MaxPool1D " + describe_row(window(), window().kernel.width); }

AvgPool1D::AvgPool1D(const AvgPool1DOptions& options)
    : LayerOf(row_pooling_window("AvgPool1D", options), options.count_include_pad) {}

AvgPool1D AvgPool1D::from_config(const Config& config) {
  auto options = row_options<AvgPool1DOptions>(config);
  options.count_include_pad = config.get<bool>("count_include_pad");
  return AvgPool1D(options);
}

std::string AvgPool1D::describe() const {
  return "AvgPool1D " + describe_row(window(), window().kernel.width) +
         (counts_padding() ? "" : ", padding not counted");
}

}  // namespace minicnn
