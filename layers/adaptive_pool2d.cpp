#include <minicnn/layers/adaptive_pool2d.hpp>

#include <minicnn/framework/detail/fail.hpp>

namespace minicnn {
namespace {

template <class Pooling>
constexpr const char* kName = std::same_as<Pooling, MaxPooling> ? "AdaptiveMaxPool2D" : "AdaptiveAvgPool2D";

}  // namespace

template <class Pooling>
AdaptivePool2D<Pooling>::AdaptivePool2D(Extent size) : size_(size) {
  if (std::min(size.height, size.width) < 1 || std::max(size.height, size.width) > Window::kLimit) {
    fail("{}: expected a size of at least 1 and at most {}, got {}x{}", kName<Pooling>, Window::kLimit, size.height,
         size.width);
  }
}

template <class Pooling>
AdaptivePool2D<Pooling> AdaptivePool2D<Pooling>::from_config(const Config& config) {
  const auto& size = config.get_list("size", 2);
  return AdaptivePool2D(Extent{size[0], size[1]});
}

template <class Pooling>
Sweep AdaptivePool2D<Pooling>::sweep(const Shape& input) const {
  return {AxisSweep::in_bins(input[-2], size_.height), AxisSweep::in_bins(input[-1], size_.width)};
}

template <class Pooling>
std::string AdaptivePool2D<Pooling>::describe() const {
  return fmt::format("{} to {}x{}", kName<Pooling>, size_.height, size_.width);
}

template <class Pooling>
Traits AdaptivePool2D<Pooling>::traits() const {
  Traits result = Pooling::traits();
  if (size_ != Extent{1}) result.layouts = Layouts::channels_last;  // uneven bins cannot share a vector
  return result;
}

template <class Pooling>
Config AdaptivePool2D<Pooling>::config() const {
  return {kName<Pooling>, {{"size", std::vector{size_.height, size_.width}}}};
}

template class AdaptivePool2D<MaxPooling>;
template class AdaptivePool2D<AveragePooling>;

}  // namespace minicnn
