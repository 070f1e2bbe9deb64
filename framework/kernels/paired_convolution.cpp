// With few output channels, most of a vector is idle. Two neighbouring pixels fill it: in channels-last memory they
// are one pixel of a convolution with twice the channels, twice the stride and a wider kernel, padded with zeros.
#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/kernels/convolution.hpp>
#include <minicnn/framework/kernels/updates.hpp>

#include <algorithm>
#include <cmath>

namespace minicnn::kernels {
namespace {

ConvShape in_pairs(ConvShape shape) {
  AxisSweep& columns = shape.sweep.columns;
  shape.out_channels *= 2;
  columns.output /= 2;
  columns.kernel += columns.stride;
  columns.stride *= 2;
  return shape;
}

// Calls `visit(weight, left, right)` with the place of each weight, and its places for the two pixels of a pair.
template <class Visit>
void for_each_weight(const ConvShape& shape, const Visit& visit) {
  const AxisSweep& columns = shape.sweep.columns;
  const Index rows = shape.out_channels * shape.in_channels * shape.sweep.rows.kernel;
  const Index wide = columns.kernel + columns.stride;
  for (Index row = 0; row < rows; ++row) {
    for (Index tap = 0; tap < columns.kernel; ++tap) {
      visit(row * columns.kernel + tap, row * wide + tap, (rows + row) * wide + columns.stride + tap);
    }
  }
}

class Paired final : public ConvAlgorithm {
 public:
  int number() const override { return 2; }
  bool reads_row_major(const ConvShape& shape) const override { return direct().reads_row_major(shape); }
  Index rows_per_image(const ConvShape& shape) const override { return direct().rows_per_image(shape); }

  Index packed_size(const ConvShape& shape, Direction direction) const override {
    return direct().packed_size(direction == Direction::forward ? in_pairs(shape) : shape, direction);
  }

  void pack(const ConvShape& shape, Direction direction, const float* weights, float* packed) const override {
    if (direction == Direction::backward) return direct().pack(shape, direction, weights, packed);
    Scratch scratch;
    float* const wide = scratch.reserve(sums_size(shape));
    std::fill_n(wide, sums_size(shape), 0.0F);
    for_each_weight(shape, [&](Index weight, Index left, Index right) { wide[left] = wide[right] = weights[weight]; });
    direct().pack(in_pairs(shape), direction, wide, packed);
  }

  bool forward(const ConvShape& shape, const float* packed, Images x, float* y, Epilogue epilogue) const override {
    // An infinity times one of the zeros would spoil the neighbour.
    if (!std::isfinite(sum_of_squares(x.data, x.count * shape.in_channels * shape.sweep.inputs()))) return false;
    Scratch scratch;
    if (epilogue.bias != nullptr) {
      float* const twice = scratch.reserve(2 * shape.out_channels);
      std::copy_n(epilogue.bias, shape.out_channels, std::copy_n(epilogue.bias, shape.out_channels, twice));
      epilogue.bias = twice;
    }
    return direct().forward(in_pairs(shape), packed, x, y, epilogue);
  }

  bool backward(const ConvShape& shape, const float* packed, const Gradients& pass) const override {
    return direct().backward(shape, packed, {pass.x, pass.dy, pass.dx}) &&
           direct().backward(in_pairs(shape), nullptr, {pass.x, pass.dy, nullptr, pass.sums, pass.accumulate});
  }

  Index sums_size(const ConvShape& shape) const override { return direct().sums_size(in_pairs(shape)); }

  bool unpack_sums(const ConvShape& shape, const float* sums, float* weight_gradient) const override {
    Scratch scratch;
    float* const wide = scratch.reserve(sums_size(shape));
    direct().unpack_sums(in_pairs(shape), sums, wide);
    for_each_weight(shape,
                    [&](Index weight, Index left, Index right) { weight_gradient[weight] = wide[left] + wide[right]; });
    return true;
  }
};

}  // namespace

const ConvAlgorithm& ConvAlgorithm::paired() {
  static const Paired algorithm;
  return algorithm;
}

bool ConvAlgorithm::pairing_pays(const ConvShape& shape) {
  const AxisSweep& columns = shape.sweep.columns;
  if (shape.groups != 1 || columns.dilation != 1 || columns.output % 2 != 0) return false;
  const Index paired_work = whole_vectors(2 * shape.out_channels) * (columns.kernel + columns.stride);
  return 7 * paired_work <= 6 * 2 * whole_vectors(shape.out_channels) * columns.kernel;
}

}  // namespace minicnn::kernels
