// What Conv2D and ConvTranspose2D do alike with their options.
#pragma once

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/window.hpp>

namespace minicnn::detail {

inline void expect_groups(std::string_view owner, Index in_channels, Index out_channels, Index groups) {
  if (in_channels < 1 || out_channels < 1) {
    fail("{}: expected at least 1 channel in and out, got {} -> {}", owner, in_channels, out_channels);
  }
  if (groups < 1 || in_channels % groups != 0 || out_channels % groups != 0) {
    fail("{}: expected groups that divide {} and {} channels, got {}", owner, in_channels, out_channels, groups);
  }
}

inline void expect_channels(const Shape& input, Index channels) {
  expect_images(input);
  if (input[1] != channels) fail("expected {} channel{}, got {}", channels, channels == 1 ? "" : "s", input);
}

template <class Conv>
std::string describe_convolution(std::string_view type, const Conv& conv) {
  return fmt::format("{} {} -> {}, {}{}{}", type, conv.in_channels(), conv.out_channels(), conv.window().describe(1),
                     conv.groups() == 1 ? "" : fmt::format(", {} groups", conv.groups()),
                     conv.has_bias() ? "" : ", no bias");
}

template <class Conv>
Config convolution_config(std::string type, const Conv& conv) {
  return conv.window().added_to({std::move(type),
                                 {{"in_channels", conv.in_channels()},
                                  {"out_channels", conv.out_channels()},
                                  {"groups", conv.groups()},
                                  {"bias", conv.has_bias()}}});
}

template <class Options>
Options convolution_options(const Config& config) {
  const Window window = Window::from_config(config);
  return {.kernel = window.kernel,
          .stride = window.stride,
          .padding = window.padding,
          .dilation = window.dilation,
          .groups = config.get<Index>("groups"),
          .bias = config.get<bool>("bias")};
}

template <class Options>
Window convolution_window(std::string_view owner, const Options& options) {
  return Window{{}, options.kernel, options.stride, options.padding, options.dilation}.checked(owner, 1);
}

}  // namespace minicnn::detail
