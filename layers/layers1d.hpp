// Convolution and pooling of sequences (N, C, L): the 2-D layers, on images that are one row high.
#pragma once

#include <minicnn/layers/avg_pool2d.hpp>
#include <minicnn/layers/conv2d.hpp>
#include <minicnn/layers/global_pool2d.hpp>
#include <minicnn/layers/max_pool2d.hpp>

namespace minicnn {

/// Cells around a sequence: one number, {before, after}, or `same`.
struct Padding1D {
  Padding of_row;

  constexpr Padding1D(std::integral auto both) : Padding1D(both, both) {}
  constexpr Padding1D(std::integral auto before, std::integral auto after) : of_row(0, before, 0, after) {}
  constexpr Padding1D(const Padding& padding) : of_row(padding) {}
};

struct Conv1DOptions {
  NamedFields named_fields = {};
  Index kernel = 0;
  Index stride = 1;
  Padding1D padding = 0;
  Index dilation = 1;
  Index groups = 1;
  bool bias = true;
};

struct MaxPool1DOptions {
  NamedFields named_fields = {};
  Index kernel = 0;
  std::optional<Index> stride = {};  ///< if unset, the kernel
  Padding1D padding = 0;
  Index dilation = 1;
  bool ceil_mode = false;
};

struct AvgPool1DOptions {
  NamedFields named_fields = {};
  Index kernel = 0;
  std::optional<Index> stride = {};  ///< if unset, the kernel
  Padding1D padding = 0;
  Index dilation = 1;
  bool ceil_mode = false;
  bool count_include_pad = true;
};

/// Runs a 2-D layer on sequences. Its window and its config() describe a kernel of (1, k).
template <class Layer2D>
class OnOneRow : public Layer2D {
 public:
  Traits traits() const override {
    Traits result = Layer2D::traits();
    result.sample_rank = 2;
    return result;
  }
  Config config() const override {
    Config result = Layer2D::config();
    result.type.replace(result.type.size() - 2, 2, "1D");
    return result;
  }

 protected:
  using Layer2D::Layer2D;

  /// (N, C, L) -> (N, C, 1, L). Other ranks stay.
  static Shape as_row(const Shape& shape) { return shape.rank() == 3 ? Shape{shape[0], shape[1], 1, shape[2]} : shape; }
  static auto row_of(const auto& view) { return view.reshaped(as_row(view.shape())); }

  Shape infer_shape(const Shape& input) const override {
    if (input.rank() != 3) throw Error("expected sequences (N, C, L) or one sequence (C, L), got " + to_string(input));
    const Shape output = Layer2D::infer_shape(as_row(input));
    return output.rank() == 4 ? Shape{output[0], output[1], output[3]} : output;
  }
  void compute(ConstView x, View y, Record& record) const override { Layer2D::compute(row_of(x), row_of(y), record); }
  void compute_gradients(const Backward& pass, Record& record) const override {
    Layer2D::compute_gradients({row_of(pass.x), row_of(pass.y), row_of(pass.dy), row_of(pass.dx)}, record);
  }
};

template <class Pool2D>
class PoolOnOneRow : public OnOneRow<Pool2D> {
 public:
  Sweep sweep(const Shape& input) const override { return Pool2D::sweep(this->as_row(input)); }

 protected:
  using OnOneRow<Pool2D>::OnOneRow;
};

/// The weight is (out, in / groups, k).
class Conv1D : public LayerOf<Conv1D, OnOneRow<Conv2D>> {
 public:
  Conv1D(Index in_channels, Index out_channels, const Conv1DOptions& options);
  Conv1D(Index in_channels, Index out_channels, Index kernel) : Conv1D(in_channels, out_channels, {.kernel = kernel}) {}
  static Conv1D from_config(const Config& config);

  std::string describe() const override;
};

class MaxPool1D : public LayerOf<MaxPool1D, PoolOnOneRow<MaxPool2D>> {
 public:
  explicit MaxPool1D(const MaxPool1DOptions& options);
  explicit MaxPool1D(Index kernel, std::optional<Index> stride = {})
      : MaxPool1D({.kernel = kernel, .stride = stride}) {}
  static MaxPool1D from_config(const Config& config);

  std::string describe() const override;
};

class AvgPool1D : public LayerOf<AvgPool1D, PoolOnOneRow<AvgPool2D>> {
 public:
  explicit AvgPool1D(const AvgPool1DOptions& options);
  explicit AvgPool1D(Index kernel, std::optional<Index> stride = {})
      : AvgPool1D({.kernel = kernel, .stride = stride}) {}
  static AvgPool1D from_config(const Config& config);

  std::string describe() const override;
};

/// (N, C, L) -> (N, C).
template <class Pooling>
class GlobalPool1D : public LayerOf<GlobalPool1D<Pooling>, PoolOnOneRow<GlobalPool2D<Pooling>>> {
 public:
  static GlobalPool1D from_config(const Config& /*config*/) { return {}; }

  std::string describe() const override {
    return std::same_as<Pooling, MaxPooling> ? "GlobalMaxPool1D" : "GlobalAvgPool1D";
  }
};

using GlobalMaxPool1D = GlobalPool1D<MaxPooling>;
using GlobalAvgPool1D = GlobalPool1D<AveragePooling>;

}  // namespace minicnn
