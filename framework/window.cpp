#include <minicnn/framework/window.hpp>

#include <minicnn/framework/detail/fail.hpp>

namespace minicnn {
namespace {

// The size formula, for every sliding layer. `axis` arrives without its output size.
AxisSweep resolve(AxisSweep axis, Padding::Rule rule, bool ceil_mode) {
  const Index span = axis.dilation * (axis.kernel - 1) + 1;
  if (rule != Padding::Rule::given) {
    const Index total = std::max<Index>((divide_up(axis.input, axis.stride) - 1) * axis.stride + span - axis.input, 0);
    axis.before = rule == Padding::Rule::same ? total / 2 : total - total / 2;
    axis.after = total - axis.before;
    ceil_mode = false;
  }
  const Index room = axis.input + axis.before + axis.after - span + (ceil_mode ? axis.stride - 1 : 0);
  axis.output = room < 0 ? 0 : room / axis.stride + 1;  // C++ would round a negative quotient up to zero
  if (ceil_mode && axis.source(axis.output - 1, 0) >= axis.input) --axis.output;
  return axis;
}

std::string text(Extent extent) {
  if (extent.height == extent.width) return std::to_string(extent.height);
  return fmt::format("{}x{}", extent.height, extent.width);
}

std::string text(const Padding& padding) {
  if (padding.rule != Padding::Rule::given) return padding.rule == Padding::Rule::same ? "same" : "same_lower";
  if (padding.top == padding.bottom && padding.left == padding.right) return text(Extent{padding.top, padding.left});
  return fmt::format("({}, {}, {}, {})", padding.top, padding.left, padding.bottom, padding.right);
}

Extent extent_option(const Config& config, const std::string& name) {
  const auto& list = config.get_list(name, 2);
  return {list[0], list[1]};
}

Padding padding_option(const Config& config) {
  for (const Padding& automatic : {same, same_lower}) {
    const auto found = config.options.find("padding");
    if (found != config.options.end() && found->second == Config::Value(text(automatic))) return automatic;
  }
  const auto& sides = config.get_list("padding", 4);
  return {sides[0], sides[1], sides[2], sides[3]};
}

}  // namespace

Window Window::checked(std::string_view owner, Extent default_stride) const {
  if (kernel == Extent{}) fail("{}: expected a kernel size, got none", owner);
  Window result = *this;
  if (stride == Extent{}) result.stride = default_stride;
  const auto expect = [&](std::string_view name, Index least, const auto& option, std::initializer_list<Index> values) {
    if (std::min(values) < least || std::max(values) > kLimit) {
      fail("{}: expected a {} of at least {} and at most {}, got {}", owner, name, least, kLimit, text(option));
    }
  };
  expect("kernel", 1, kernel, {kernel.height, kernel.width});
  expect("stride", 1, result.stride, {result.stride.height, result.stride.width});
  expect("dilation", 1, dilation, {dilation.height, dilation.width});
  expect("padding", 0, padding, {padding.top, padding.left, padding.bottom, padding.right});
  return result;
}

Sweep Window::over(const Shape& images) const {
  if (images[-2] < 1 || images[-1] < 1) fail("expected an image of at least 1x1, got {}", images);
  const Sweep sweep{resolve({images[-2], 0, kernel.height, stride.height, dilation.height, padding.top, padding.bottom},
                            padding.rule, ceil_mode),
                    resolve({images[-1], 0, kernel.width, stride.width, dilation.width, padding.left, padding.right},
                            padding.rule, ceil_mode)};
  if (sweep.rows.output < 1 || sweep.columns.output < 1) {
    fail("expected an input that holds a window of {}x{} once padded by {}, got {}",
         dilation.height * (kernel.height - 1) + 1, dilation.width * (kernel.width - 1) + 1, text(padding), images);
  }
  return sweep;
}

std::string Window::describe(Extent default_stride) const {
  std::string result = fmt::format("{}x{}", kernel.height, kernel.width);
  if (stride != default_stride) result += ", stride " + text(stride);
  if (padding != Padding{}) result += ", padding " + text(padding);
  if (dilation != Extent{1}) result += ", dilation " + text(dilation);
  return ceil_mode ? result + ", ceil mode" : result;
}

Config Window::added_to(Config config) const {
  config.options["kernel"] = std::vector{kernel.height, kernel.width};
  config.options["stride"] = std::vector{stride.height, stride.width};
  config.options["padding"] = std::vector{padding.top, padding.left, padding.bottom, padding.right};
  if (padding.rule != Padding::Rule::given) config.options["padding"] = text(padding);
  config.options["dilation"] = std::vector{dilation.height, dilation.width};
  config.options["ceil_mode"] = ceil_mode;
  return config;
}

Window Window::from_config(const Config& config) {
  return {.kernel = extent_option(config, "kernel"),
          .stride = extent_option(config, "stride"),
          .padding = padding_option(config),
          .dilation = extent_option(config, "dilation"),
          .ceil_mode = config.get<bool>("ceil_mode")};
}

Shape swept_shape(const Shape& images, const Sweep& sweep) {
  Shape result;
  for (Index axis = 0; axis < images.rank() - 2; ++axis) result.push_back(images[axis]);
  result.push_back(sweep.rows.output);
  result.push_back(sweep.columns.output);
  return result;
}

void expect_images(const Shape& shape) {
  if (shape.rank() != 4) fail("expected images (N, C, H, W) or one image (C, H, W), got {}", shape);
}

}  // namespace minicnn
