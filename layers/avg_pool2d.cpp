#include <minicnn/layers/avg_pool2d.hpp>

namespace minicnn {

AvgPool2D::AvgPool2D(const Window& window, bool count_include_pad)
    : window_(window.checked("AvgPool2D", window.kernel)), count_include_pad_(count_include_pad) {}

AvgPool2D AvgPool2D::from_config(const Config& config) {
  return AvgPool2D(Window::from_config(config), config.get<bool>("count_include_pad"));
}

std::string AvgPool2D::describe() const {
  return "AvgPool2D " + window_.describe(window_.kernel) + (count_include_pad_ ? "" : ", padding not counted");
}

Config AvgPool2D::config() const {
  return window_.added_to({"AvgPool2D", {{"count_include_pad", count_include_pad_}}});
}

}  // namespace minicnn
