#include <minicnn/layers/upsample2d.hpp>

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/kernels/upsampling.hpp>

namespace minicnn {
namespace {

kernels::Upsampling upsampling_of(ConstView x, Extent scale) {
  const Index depth = x.layout() == Layout::row_major ? 1 : x.shape()[1];
  return {x.size() / (x.shape()[3] * depth), x.shape()[3], depth, scale.height, scale.width};
}

}  // namespace

Upsample2D::Upsample2D(Extent scale) : scale_(scale) {
  constexpr Index kLimit = 65536;  // so that no axis can overflow
  if (std::min(scale.height, scale.width) < 1 || std::max(scale.height, scale.width) > kLimit) {
    fail("Upsample2D: expected a scale from 1 to {}, got {}x{}", kLimit, scale.height, scale.width);
  }
}

Upsample2D Upsample2D::from_config(const Config& config) {
  const auto& scale = config.get_list("scale", 2);
  return Upsample2D(Extent{scale[0], scale[1]});
}

std::string Upsample2D::describe() const { return fmt::format("Upsample2D {}x{}", scale_.height, scale_.width); }

Traits Upsample2D::traits() const {
  return {
      .needs_input = false, .needs_output = false, .layouts = Layouts::matching, .per_sample = true, .sample_rank = 3};
}

Shape Upsample2D::infer_shape(const Shape& input) const {
  expect_images(input);
  return {input[0], input[1], input[2] * scale_.height, input[3] * scale_.width};
}

void Upsample2D::compute(ConstView x, View y, Record& /*record*/) const {
  kernels::upsample(upsampling_of(x, scale_), x.data(), y.data());
}

void Upsample2D::compute_gradients(const Backward& pass, Record& /*record*/) const {
  kernels::upsample_gradient(upsampling_of(pass.x, scale_), pass.dy.data(), pass.dx.data());
}

}  // namespace minicnn
