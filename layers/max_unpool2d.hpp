// Max unpooling: putting values back where max pooling found its maxima.
#pragma once

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/layer.hpp>
#include <minicnn/framework/window.hpp>

namespace minicnn {
namespace detail {

/// The shape of max_unpool_2d's result. It is an error if the arguments do not fit together.
Shape unpooled_shape(const Shape& values, const Indices& indices, Extent size);

}  // namespace detail

/// Planes of `size`, zero but for each value at its index h * W + w. Of values with one index, the last stays.
/// `values` is (C, h, w) or (N, C, h, w), and `indices` has its shape.
template <Expression E>
auto max_unpool_2d(const E& values, const Indices& indices, Extent size) {
  using T = E::value_type;
  const xt::xarray<T>& dense = values;
  const Shape input = dense.shape();
  xt::xarray<T> y = uninitialized<T>(detail::unpooled_shape(input, indices, size));
  const Index from = input[-2] * input[-1];
  const Index to = size.height * size.width;
  parallel_for(static_cast<Index>(y.size()) / to, to, [&](Index begin, Index end) {
    for (Index plane = begin; plane < end; ++plane) {
      T* const cells = y.data() + plane * to;
      std::fill_n(cells, to, T{});
      for (Index i = plane * from; i < (plane + 1) * from; ++i) cells[indices.data()[i]] = dense.data()[i];
    }
  });
  return y;
}

/// One level of an encoder-decoder: max pools, runs a model named "inner" that keeps the pooled shape, and
/// unpools its output to where the maxima were. So y has the shape of x. These nest.
class PoolUnpool2D : public Container {
 public:
  PoolUnpool2D(const Window& window, AnyLayer inner);
  PoolUnpool2D(Index kernel, AnyLayer inner) : PoolUnpool2D({.kernel = kernel}, std::move(inner)) {}
  static PoolUnpool2D from_config(const Config& config, const std::vector<NamedLayer>& children);

  const Window& window() const { return window_; }
  const Layer& inner() const { return *children().front().layer; }

  std::string describe() const override { return "PoolUnpool2D " + window_.describe(window_.kernel); }
  Traits traits() const override;
  Config config() const override { return window_.added_to({"PoolUnpool2D"}); }
  Shape child_input_shape(Index position, const Shape& input) const override;

 protected:
  Shape infer_shape(const Shape& input) const override;
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;
  std::unique_ptr<Layer> shallow_copy() const override;

 private:
  Window window_;
};

}  // namespace minicnn
