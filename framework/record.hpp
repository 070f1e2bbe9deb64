#pragma once

#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/parameter.hpp>
#include <minicnn/framework/random.hpp>
#include <minicnn/framework/tensor.hpp>

#include <memory>
#include <string>
#include <vector>

namespace minicnn {

class Context;
class Layer;

/// What one position in a model remembers between forward and backward, and a layer's way to its Context.
/// Records form a tree like the model's, and keep their memory from step to step.
class Record {
 public:
  /// Whether a backward pass may follow. False in `model(x)`.
  bool recording() const { return context_ != nullptr; }

  /// Whether dropout drops and BatchNorm uses the batch's statistics.
  bool training() const;

  /// Whether the user asked to see every position, so that layers must not be fused.
  bool inspecting() const;

  /// Uninitialised memory that lasts until backward. A layer numbers its slots from 0.
  template <class T = float>
  T* keep(Index slot, Index count) {
    if (slot >= std::ssize(slots_)) slots_.resize(slot + 1);
    return slots_[slot].reserve<T>(count);
  }
  View keep(Index slot, const Shape& shape, Layout layout = Layout::row_major) {
    return {keep<float>(slot, shape.elements()), shape, layout, true};
  }

  /// As keep, but in inference it uses `scratch`, and so allocates nothing.
  float* keep_or(Scratch& scratch, Index slot, Index count) {
    return recording() ? keep<float>(slot, count) : scratch.reserve(count);
  }

  /// What forward put in a slot.
  template <class T = float>
  const T* kept(Index slot) const {
    return slots_.at(slot).data<T>();
  }

  /// Where backward adds a parameter's gradient. For a frozen parameter, what is added is dropped.
  View gradient(const Parameter& parameter);

  /// Asks the next optimizer step to do `statistic = decay * statistic + weight * values`.
  void update_statistic(const Parameter& statistic, float decay, float weight, const float* values);

  /// The context's random stream. Only while recording.
  Random& random();

  /// For containers: runs a layer as child number `position`. The shapes must have passed child_shape;
  /// the layouts may be any. In backward, a dx without memory means that it is not wanted.
  void forward(Index position, const Layer& layer, ConstView x, View y);
  void backward(Index position, const Layer& layer, ConstView dy, View dx);

  /// For containers: the record of child `position`, after its forward pass.
  const Record& child(Index position) const { return *children_.at(position); }

  /// For containers: whether backward has work to do in `layer` even if dx is not wanted.
  static bool learns(const Layer& layer);

  /// The last forward pass's input and output: always their shape and layout, and their values if kept.
  ConstView input() const { return x_; }
  ConstView output() const { return y_; }

  /// Whether the last forward pass here was that layer's.
  bool belongs_to(const Layer& layer) const;

 private:
  friend class Context;
  friend class Layer;

  void run(const Layer& layer, ConstView x, View y);
  void run_backward(const Layer& layer, ConstView dy, View dx);

  Context* context_ = nullptr;
  std::uint64_t layer_ = 0;  // the identity of the layer that ran here
  std::string name_;         // its name in its container
  ConstView x_, y_, dy_;
  Buffer x_copy_, y_copy_, dy_copy_;
  std::vector<Buffer> slots_;
  std::vector<std::unique_ptr<Record>> children_;
  const Layer* running_ = nullptr;
};

}  // namespace minicnn
