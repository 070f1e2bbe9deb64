#pragma once

#include <minicnn/framework/base/function_ref.hpp>
#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/tensor.hpp>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace minicnn {

/// A handle to a tensor that a layer owns. Copies refer to the same tensor, whose shape never changes.
class Parameter {
 public:
  enum class Kind {
    weight,     ///< learned from gradients
    statistic,  ///< averaged over batches, or constant: what PyTorch calls a buffer
    counter,    ///< a statistic that counts, and is stored as an integer
  };

  explicit Parameter(Tensor value, Kind kind = Kind::weight);

  const Tensor& value() const;
  const Shape& shape() const;
  const float* data() const;
  Kind kind() const;

  /// Replaces the values with as many of the same shape.
  void set(const Input& value) const;

  /// The values, to change in place. Ask again for each change, since this is how backward learns of it.
  View edit() const;

  /// A frozen parameter gets no gradient and no update.
  void freeze(bool frozen = true) const;
  bool frozen() const;
  bool trainable() const { return kind() == Kind::weight && !frozen(); }

  /// Rises at every change of the values or of frozen().
  std::uint64_t version() const;

  /// An independent parameter with the same values.
  Parameter clone() const;

  /// Forbids any further change. A Predictor seals its copies.
  void seal() const;

  /// A rearrangement of the values that a kernel wants: `size` floats written by `fill`. A sealed parameter
  /// makes each `form` (0 to 5) once and keeps it. Any other fills `scratch` now, so it is never stale.
  const float* packed(int form, Index size, Scratch& scratch, FunctionRef<void(float*)> fill) const;

  /// The same for all handles to one tensor.
  const void* identity() const { return state_.get(); }
  bool operator==(const Parameter&) const = default;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

struct NamedParameter {
  std::string name;  ///< as in PyTorch's state_dict, such as "0.weight"
  Parameter parameter;
};

}  // namespace minicnn
