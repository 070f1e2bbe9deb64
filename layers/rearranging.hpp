// Layers that only move numbers.
#pragma once

#include <minicnn/framework/layer.hpp>
#include <minicnn/framework/window.hpp>

#include <initializer_list>
#include <vector>

namespace minicnn {

/// (N, ...) -> (N, sizes...), in row-major order. One size may be -1, for whatever is left.
class Reshape : public LayerOf<Reshape> {
 public:
  explicit Reshape(std::vector<Index> sizes);
  Reshape(std::initializer_list<Index> sizes) : Reshape(std::vector(sizes)) {}
  static Reshape from_config(const Config& config) { return Reshape(config.get<std::vector<Index>>("sizes")); }

  const std::vector<Index>& sizes() const { return sizes_; }

  std::string describe() const override;
  Traits traits() const override;
  Config config() const override { return {"Reshape", {{"sizes", sizes_}}}; }

 protected:
  Shape infer_shape(const Shape& input) const override;
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;

 private:
  std::vector<Index> sizes_;
};

/// Axis i of y is axis order[i] of x, counting the batch axis: `Permute({0, 3, 1, 2})` takes (N, H, W, C) images.
class Permute : public LayerOf<Permute> {
 public:
  explicit Permute(std::vector<Index> order);
  Permute(std::initializer_list<Index> order) : Permute(std::vector(order)) {}
  static Permute from_config(const Config& config) { return Permute(config.get<std::vector<Index>>("order")); }

  const std::vector<Index>& order() const { return order_; }

  std::string describe() const override;
  Traits traits() const override;
  Config config() const override { return {"Permute", {{"order", order_}}}; }

 protected:
  Shape infer_shape(const Shape& input) const override;
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;

 private:
  std::vector<Index> order_;
  std::vector<Index> inverse_;
};

/// What Pad puts around `a b c`: a value, `c b | a b c | b a`, `a a | a b c | c c`, or `b c | a b c | a b`.
enum class PadMode { constant, reflect, replicate, circular };

struct PadOptions {
  NamedFields named_fields = {};
  PadMode mode = PadMode::constant;
  float value = 0;
};

/// Adds cells around the last axes. As in PyTorch, `amounts` has a pair for each, from the last axis backwards:
/// {left, right, top, bottom}. In constant mode, a negative amount cuts cells off.
class Pad : public LayerOf<Pad> {
 public:
  explicit Pad(std::vector<Index> amounts, const PadOptions& options = {});
  static Pad from_config(const Config& config);

  const PadOptions& options() const { return options_; }

  /// The cells added in front of and behind `axis` of an input of `rank` axes.
  std::pair<Index, Index> amounts(Index axis, Index rank) const;

  std::string describe() const override;
  Traits traits() const override;
  Config config() const override;

 protected:
  Shape infer_shape(const Shape& input) const override;
  void compute(ConstView x, View y, Record& record) const override;
  void compute_gradients(const Backward& pass, Record& record) const override;

 private:
  template <class Visit>
  void for_each_run(ConstView x, ConstView y, const Visit& visit) const;

  std::vector<Index> amounts_;
  PadOptions options_;
};

}  // namespace minicnn
