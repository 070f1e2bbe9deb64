// Calling a layer: the checks that every layer shares.
#include <minicnn/framework/layer.hpp>

#include <minicnn/framework/detail/fail.hpp>

namespace minicnn {
namespace {

// A refused shape on its way out of nested containers, each of which adds its part of the position.
class ShapeError : public Error {
 public:
  ShapeError(const std::string& at, const std::string& layer, const std::string& why)
      : Error(at.empty() ? fmt::format("{}: {}", layer, why) : fmt::format("layer {} ({}): {}", at, layer, why)),
        parts(std::make_shared<Parts>(Parts{at, layer, why})) {}

  struct Parts {
    std::string position;
    std::string layer;
    std::string reason;
  };
  std::shared_ptr<const Parts> parts;  // shared, so that copying the exception cannot throw
};

bool is_one_sample(const Layer& layer, const Shape& input) {
  return input.rank() > 0 && layer.traits().sample_rank == input.rank();
}

}  // namespace

Shape Layer::checked_shape(const Shape& batch) const {
  try {
    if (batch.elements() == 0) fail("expected at least one element, got {}", batch);
    return infer_shape(batch);
  } catch (const ShapeError&) {
    throw;
  } catch (const Error& error) {
    throw ShapeError("", describe(), error.what());
  }
}

Shape Layer::child_shape(Index position, const Shape& input, std::optional<Index> source) const {
  const NamedLayer& child = children_[position];
  try {
    return child.layer->checked_shape(input);
  } catch (const ShapeError& error) {
    auto [at, layer, reason] = *error.parts;
    if (source && at.empty()) {
      reason += fmt::format(" from layer {} ({})", children_[*source].name, children_[*source].layer->describe());
    }
    throw ShapeError(child.name + (at.empty() || child.name.empty() ? "" : ".") + at, layer, reason);
  }
}

Shape Layer::output_shape(const Shape& input) const {
  return is_one_sample(*this, input) ? checked_shape(input.with_batch()).without_batch() : checked_shape(input);
}

void Layer::run(ConstView x, const Output& y, Context* context) const {
  const bool one_sample = is_one_sample(*this, x.shape());
  const ConstView batch(x.data(), one_sample ? x.shape().with_batch() : x.shape(), x.layout());
  const Shape shape = checked_shape(batch.shape());
  const View result = y.prepare(one_sample ? shape.without_batch() : shape, x);
  if (one_sample && (x.layout() != Layout::row_major || result.layout() != Layout::row_major)) {
    fail("{}: expected a batch axis on channels-last memory, got {}", describe(), x.shape());
  }
  const View batch_result(result.data(), shape, result.layout());
  if (context == nullptr) {
    Record().run(*this, batch, batch_result);
    return;
  }
  Context::Call& call = context->start_call(*this);
  call.record.run(*this, batch, batch_result);
  call.one_sample = one_sample;
  call.fingerprint = fingerprint();
  call.awaits_backward = true;
}

void Layer::run_backward(ConstView dy, const Output* dx, Context& context) const {
  Context::Call* const call = context.find_call(*this);
  if (call == nullptr || !call->awaits_backward) {
    fail("{}: expected a forward pass of this layer in this context before each backward, got {}", describe(),
         call == nullptr ? "none" : "none since the last");
  }
  if (call->fingerprint != fingerprint()) {
    fail("{}: expected the weights and layers of the forward pass in backward, got changed ones", describe());
  }
  const auto as_given = [&](const Shape& batch) { return call->one_sample ? batch.without_batch() : batch; };
  const Shape& input = call->record.x_.shape();
  const Shape& output = call->record.y_.shape();
  if (dy.shape() != as_given(output)) {
    fail("{}: expected dy of the output's shape {}, got {}", describe(), as_given(output), dy.shape());
  }
  const View result = dx != nullptr ? dx->prepare(as_given(input), dy) : View();
  if (call->one_sample && (dy.layout() != Layout::row_major || result.layout() != Layout::row_major)) {
    fail("{}: expected a batch axis on channels-last memory, got {}", describe(), dy.shape());
  }
  call->awaits_backward = false;
  call->record.run_backward(*this, dy.reshaped(output), result.reshaped(input));
}

void Layer::operator()(const Input& x, const Output& y) const { run(x.view(), y, nullptr); }
void Layer::forward(const Input& x, const Output& y, Context& context) const { run(x.view(), y, &context); }
void Layer::backward(const Input& dy, const Output& dx, Context& context) const {
  run_backward(dy.view(), &dx, context);
}
void Layer::backward_parameters(const Input& dy, Context& context) const { run_backward(dy.view(), nullptr, context); }

Tensor Layer::operator()(const Input& x) const {
  Tensor y;
  (*this)(x, y);
  return y;
}

Tensor Layer::forward(const Input& x, Context& context) const {
  Tensor y;
  forward(x, y, context);
  return y;
}

Tensor Layer::backward(const Input& dy, Context& context) const {
  Tensor dx;
  backward(dy, dx, context);
  return dx;
}

Config Layer::config() const {
  fail("{}: this layer cannot be saved, since it does not override config()", describe());
}

}  // namespace minicnn
