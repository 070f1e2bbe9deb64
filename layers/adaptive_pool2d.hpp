#pragma once

#include <minicnn/layers/pooling_base.hpp>

namespace minicnn {

/// Pools any image to one size. Along an axis, bin i is the cells from floor(i * in / out) to ceil((i + 1) * in / out).
template <class Pooling>
class AdaptivePool2D : public LayerOf<AdaptivePool2D<Pooling>, Pooling> {
 public:
  explicit AdaptivePool2D(Extent size);
  static AdaptivePool2D from_config(const Config& config);

  Extent size() const { return size_; }

  Sweep sweep(const Shape& input) const override;
  std::string describe() const override;
  Traits traits() const override;
  Config config() const override;

 private:
  Extent size_;
};

extern template class AdaptivePool2D<MaxPooling>;
extern template class AdaptivePool2D<AveragePooling>;
using AdaptiveMaxPool2D = AdaptivePool2D<MaxPooling>;
using AdaptiveAvgPool2D = AdaptivePool2D<AveragePooling>;

}  // namespace minicnn
