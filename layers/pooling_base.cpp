#include <minicnn/layers/pooling_base.hpp>

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/kernels/pooling.hpp>
#include <minicnn/layers/detail/pooling_checks.hpp>

namespace minicnn {
namespace {

constexpr Traits kPoolingTraits{
    .needs_input = false, .needs_output = false, .layouts = Layouts::matching, .per_sample = true, .sample_rank = 3};

kernels::Pooling pooling_of(ConstView x, const Sweep& sweep, bool count_padding = true) {
  return {x.shape()[0], x.shape()[1], x.layout(), sweep, count_padding};
}

Indices indices_in(const Record& record, const Context& context) {
  const ConstView y = record.output();
  const auto* const argmax = record.kept<kernels::Argmax>(0);
  const Index channels = y.shape()[1];
  const Index pixels = y.shape().elements_from(2);
  Indices result = uninitialized<std::int64_t>(context.ran_one_sample() ? y.shape().without_batch() : y.shape());
  for (Index i = 0; i < y.size(); ++i) {
    const Index channels_last_i = (i / (channels * pixels) * pixels + i % pixels) * channels + i / pixels % channels;
    result.data()[i] = argmax[y.layout() == Layout::row_major ? i : channels_last_i];
  }
  return result;
}

}  // namespace

void detail::expect_real_cells(const Sweep& sweep, const Shape& input) {
  for (const AxisSweep& axis : {sweep.rows, sweep.columns}) {
    // Unless dilation can step over the whole input, only the outermost windows can miss it.
    const Index step = axis.dilation > axis.input ? 1 : std::max<Index>(axis.output - 1, 1);
    for (Index cell = 0; cell < axis.output; cell += step) {
      if (axis.cells(cell).count == 0) {
        fail("expected every window to hold a cell of the input, got one of only padding on {}", input);
      }
    }
  }
}

void detail::expect_indexable(const Shape& input) {
  if (input[-2] * input[-1] > std::numeric_limits<kernels::Argmax>::max()) {
    fail("expected planes of fewer than 2^31 cells, for their argmax, got {}", input);
  }
}

Traits MaxPooling::traits() const { return kPoolingTraits; }

Shape MaxPooling::infer_shape(const Shape& input) const {
  expect_images(input);
  const Sweep windows = sweep(input);
  detail::expect_real_cells(windows, input);
  detail::expect_indexable(input);
  return swept_shape(input, windows);
}

void MaxPooling::compute(ConstView x, View y, Record& record) const {
  const kernels::Pooling pooling = pooling_of(x, sweep(x.shape()));
  const kernels::Operands<float> operands{x.data(), y.data()};
  if (record.recording()) {
    kernels::max_pool(pooling, operands, record.keep<kernels::Argmax>(0, y.size()));
  } else {
    kernels::max_pool(pooling, operands);
  }
}

void MaxPooling::compute_gradients(const Backward& pass, Record& record) const {
  kernels::max_pool_gradient(pooling_of(pass.x, sweep(pass.x.shape())), pass.dy.data(), record.kept<kernels::Argmax>(0),
                             pass.dx.data());
}

Indices MaxPooling::indices(const Context& context) const { return indices_in(context.record(*this), context); }

Indices MaxPooling::indices(const Context& context, std::string_view position) const {
  const Record& record = context.record(position);
  if (!record.belongs_to(*this)) fail("{}: expected a position of this layer, got '{}'", describe(), position);
  return indices_in(record, context);
}

Traits AveragePooling::traits() const { return kPoolingTraits; }

Shape AveragePooling::infer_shape(const Shape& input) const {
  expect_images(input);
  const Sweep windows = sweep(input);
  detail::expect_real_cells(windows, input);
  return swept_shape(input, windows);
}

void AveragePooling::compute(ConstView x, View y, Record& /*record*/) const {
  kernels::average_pool(pooling_of(x, sweep(x.shape()), counts_padding()),
                        kernels::Operands<float>{x.data(), y.data()});
}

void AveragePooling::compute_gradients(const Backward& pass, Record& /*record*/) const {
  kernels::average_pool_gradient(pooling_of(pass.x, sweep(pass.x.shape()), counts_padding()), pass.dy.data(),
                                 pass.dx.data());
}

}  // namespace minicnn
