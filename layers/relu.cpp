#include <minicnn/layers/relu.hpp>

#include <minicnn/framework/kernels/arrays.hpp>

namespace minicnn {

void Rectifier::compute(ConstView x, View y, Record& /*record*/) const {
  kernels::clamp(x.data(), y.data(), x.size(), {0, ceiling()});
}

void Rectifier::compute_gradients(const Backward& pass, Record& /*record*/) const {
  kernels::clamp_gradient(pass.y.data(), pass.dy.data(), pass.dx.data(), pass.dx.size(), {0, ceiling()});
}

}  // namespace minicnn
