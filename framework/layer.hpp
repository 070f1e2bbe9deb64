#pragma once

#include <minicnn/framework/config.hpp>
#include <minicnn/framework/context.hpp>
#include <minicnn/framework/parameter.hpp>
#include <minicnn/framework/record.hpp>
#include <minicnn/framework/tensor.hpp>

#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace minicnn {

/// The memory layouts that a layer can work in. The framework reorders whatever does not fit.
enum class Layouts {
  row_major,      ///< only (N, C, H, W)
  channels_last,  ///< only (N, H, W, C)
  matching,       ///< either, if x, y, dy and dx all share it
  any,            ///< any mix; such a layer is asked for channels-last output inside a model
};

/// What a layer tells the framework about itself. The defaults are right for any layer, if not the fastest.
struct Traits {
  bool needs_input = true;   ///< backward reads x
  bool needs_output = true;  ///< backward reads y
  bool can_skip_dx = false;  ///< backward copes with a dx that has no memory
  Layouts layouts = Layouts::row_major;
  bool per_sample = false;  ///< in inference, no sample's output depends on another sample
  /// An input of this rank is one sample, and gets a batch axis: 3 for image layers. 0 means never.
  /// Unset leaves the decision to the layers that follow.
  std::optional<Index> sample_rank = {};
};

/// The tensors of one backward pass through one layer.
struct Backward {
  ConstView x;   ///< only a shape if the layer's traits say that it is not needed
  ConstView y;   ///< likewise
  ConstView dy;  ///< the gradient of the loss with respect to y
  View dx;       ///< to be written in full
};

class Layer;

/// A layer of any type, as a container holds it. Made from a layer or from a smart pointer to one.
class AnyLayer {
 public:
  template <class L>
    requires std::derived_from<std::remove_cvref_t<L>, Layer>
  AnyLayer(L&& layer) {  // NOLINT(bugprone-forwarding-reference-overload): constrained to layers
    static_assert(std::constructible_from<std::remove_cvref_t<L>, L>,
                  "a container cannot be copied: pass std::move(it), it.clone(), or a std::shared_ptr to share it");
    layer_ = std::unique_ptr<Layer>(new std::remove_cvref_t<L>(std::forward<L>(layer)));
  }
  template <std::derived_from<Layer> L>
  AnyLayer(std::shared_ptr<L> layer) : layer_(std::move(layer)) {
    if (!layer_) throw Error("expected a layer, got a null pointer");
  }
  template <std::derived_from<Layer> L>
  AnyLayer(std::unique_ptr<L> layer) : AnyLayer(std::shared_ptr<L>(std::move(layer))) {}

  Layer& operator*() const { return *layer_; }
  Layer* operator->() const { return layer_.get(); }

 private:
  std::shared_ptr<Layer> layer_;
};

struct NamedLayer {
  std::string name;
  AnyLayer layer;
};

/// A differentiable function of one tensor.
///
/// A layer holds options and parameters, nothing else, so running it is const: what backward must remember
/// goes in the caller's Context. Users call the non-virtual functions, which check everything once for all
/// layers. Authors derive from LayerOf and write describe, infer_shape, compute and compute_gradients.
class Layer {
 public:
  virtual ~Layer();

  /// Inference, always. Safe from many threads at once.
  Tensor operator()(const Input& x) const;
  void operator()(const Input& x, const Output& y) const;

  /// Computes y, and records in `context` what backward needs.
  Tensor forward(const Input& x, Context& context) const;
  void forward(const Input& x, const Output& y, Context& context) const;

  /// Uses up the record: adds the parameters' gradients to `context` and gives dx.
  Tensor backward(const Input& dy, Context& context) const;
  void backward(const Input& dy, const Output& dx, Context& context) const;

  /// The same without dx, which saves work in a model's first layers.
  void backward_parameters(const Input& dy, Context& context) const;

  /// The shape of y for an x of this shape. It is an error if the layer cannot take it.
  Shape output_shape(const Shape& input) const;

  /// The weights of this layer and all inside it, each once, frozen or not.
  std::vector<Parameter> parameters() const;

  /// Weights and statistics under the names of PyTorch's state_dict. A tied one is listed under each name.
  std::vector<NamedParameter> state() const;

  /// By its name in state(), such as "weight" or "3.bias".
  const Parameter& parameter(std::string_view name) const;

  /// Freezes all of parameters().
  void freeze(bool frozen = true) const;

  const std::vector<NamedLayer>& children() const { return children_; }

  /// A deep copy. Weights that are tied here are tied in the copy.
  std::unique_ptr<Layer> clone() const;

  /// One line, as "Linear 3136 -> 128".
  virtual std::string describe() const = 0;

  virtual Traits traits() const { return {}; }

  /// What a model file stores of this layer. Without an override, saving is an error.
  virtual Config config() const;

  /// For summaries: the layer's own multiplications in a plain forward pass over a batch of this shape.
  virtual Index multiplications(const Shape& /*input*/) const { return 0; }

  /// For summaries: the shape that child `position` receives when this layer receives the batch `input`.
  virtual Shape child_input_shape(Index /*position*/, const Shape& input) const { return input; }

 protected:
  Layer();
  Layer(const Layer&);
  Layer(Layer&&) noexcept;
  Layer& operator=(const Layer&) = default;
  Layer& operator=(Layer&&) = default;

  /// For a stand-in that lives for one call, such as a fused step: it has no identity, and allocates nothing.
  struct Transient {};
  explicit Layer(Transient /*tag*/) {}

  /// The shape of y. Throws Error("expected ..., got ...") for a bad input; the caller adds the layer's name.
  virtual Shape infer_shape(const Shape& input) const = 0;

  /// Writes all of y. The shapes have passed infer_shape, and x is not empty.
  virtual void compute(ConstView x, View y, Record& record) const = 0;

  /// Writes all of pass.dx, and adds to record.gradient(p) for each parameter p.
  virtual void compute_gradients(const Backward& pass, Record& record) const = 0;

  /// A copy that shares this layer's parameters and children.
  virtual std::unique_ptr<Layer> shallow_copy() const = 0;

  /// Registers a parameter. Fetch it with parameter(name): a handle kept in a member would not follow clone().
  void add_parameter(std::string name, Parameter parameter);
  void add_parameter(std::string name, Tensor value) { add_parameter(std::move(name), Parameter(std::move(value))); }

  /// Registers a layer inside this one. An empty name adds no part to its parameters' names.
  void add_child(std::string name, AnyLayer layer);

  /// The output shape of a child. An error names the child's position, and `source` if that child fed it.
  Shape child_shape(Index position, const Shape& input, std::optional<Index> source = {}) const;

 private:
  friend class Context;
  friend class Record;
  struct Clones;

  const Parameter* find_parameter(std::string_view name) const;
  std::unique_ptr<Layer> clone(Clones& clones) const;
  Index depth() const;
  bool contains(const Layer& layer) const;
  bool trainable() const;
  std::uint64_t fingerprint() const;
  Shape checked_shape(const Shape& batch) const;
  void run(ConstView x, const Output& y, Context* context) const;
  void run_backward(ConstView dy, const Output* dx, Context& context) const;

  std::shared_ptr<const std::uint64_t> identity_;  // shared by copies, which are the same layer
  std::vector<NamedParameter> parameters_;
  std::vector<NamedLayer> children_;
};

/// The base of a layer without children: `class Swish : public LayerOf<Swish>`.
/// Copying such a layer shares its parameters, which is how one layer stands twice in a model.
template <class Derived, class Base = Layer>
class LayerOf : public Base {
 protected:
  using Base::Base;

  std::unique_ptr<Layer> shallow_copy() const override {
    // Here and in AnyLayer, a smart pointer type for each layer would slow down the compiling of users' files.
    return std::unique_ptr<Layer>(new Derived(static_cast<const Derived&>(*this)));
  }
};

/// The base of a layer that holds other layers. It can be moved or cloned, but never copied.
class Container : public Layer {
 public:
  Container(const Container&) = delete;
  Container& operator=(const Container&) = delete;

 protected:
  Container() = default;
  Container(Container&&) = default;
  Container& operator=(Container&&) = default;
};

}  // namespace minicnn
