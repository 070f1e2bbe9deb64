#include <minicnn/framework/parameter.hpp>

#include <minicnn/framework/detail/fail.hpp>

#include <array>
#include <mutex>

namespace minicnn {

struct Parameter::State {
  struct Packing {
    std::once_flag once;
    Buffer buffer;
  };

  State(Tensor values, Kind role) : value(std::move(values)), shape(value.shape()), kind(role) {}

  Tensor value;
  Shape shape;
  Kind kind;
  bool frozen = false;
  bool sealed = false;
  std::uint64_t version = 0;
  std::array<Packing, 6> packings;
};

Parameter::Parameter(Tensor value, Kind kind) : state_(std::make_shared<State>(std::move(value), kind)) {}

const Tensor& Parameter::value() const { return state_->value; }
const Shape& Parameter::shape() const { return state_->shape; }
const float* Parameter::data() const { return state_->value.data(); }
Parameter::Kind Parameter::kind() const { return state_->kind; }
bool Parameter::frozen() const { return state_->frozen; }
std::uint64_t Parameter::version() const { return state_->version; }
void Parameter::seal() const { state_->sealed = true; }

void Parameter::set(const Input& value) const {
  if (value.view().shape() != shape()) {
    fail("Parameter::set: expected values of shape {}, got {}", shape(), value.view().shape());
  }
  if (value.view().data() != data()) copy(value.view(), edit());
}

View Parameter::edit() const {
  if (state_->sealed) fail("a Predictor's parameters cannot change: change the model, and make a new Predictor");
  ++state_->version;
  return {state_->value.data(), shape()};
}

void Parameter::freeze(bool frozen) const {
  if (frozen != state_->frozen) ++state_->version;
  state_->frozen = frozen;
}

Parameter Parameter::clone() const {
  Parameter result(value(), kind());
  result.freeze(frozen());
  return result;
}

const float* Parameter::packed(int form, Index size, Scratch& scratch, FunctionRef<void(float*)> fill) const {
  if (!state_->sealed) {
    float* const memory = scratch.reserve(size);
    fill(memory);
    return memory;
  }
  State::Packing& packing = state_->packings.at(form);
  std::call_once(packing.once, [&] { fill(packing.buffer.reserve(size)); });
  return packing.buffer.data();
}

}  // namespace minicnn
