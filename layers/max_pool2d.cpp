#include <minicnn/layers/max_pool2d.hpp>

namespace minicnn {

MaxPool2D::MaxPool2D(const Window& window) : window_(window.checked("MaxPool2D", window.kernel)) {}

std::string MaxPool2D::describe() const { return "MaxPool2D " + window_.describe(window_.kernel); }

Config MaxPool2D::config() const { return window_.added_to({"MaxPool2D"}); }

}  // namespace minicnn
