#include <minicnn/models/sequential.hpp>

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/models/detail/chain.hpp>

namespace minicnn {
namespace {

// Built-in layers declare per_sample. A user's might start parallel regions, which would get one thread in a team.
void run_steps(const Sequential& model, ConstView x, FunctionRef<void()> steps) {
  const bool many_jobs = model.size() > 2 && x.size() >= parallel_threshold() / 8;
  many_jobs&& model.traits().per_sample ? with_waiting_team(steps) : steps();
}

}  // namespace

Sequential::Sequential(std::initializer_list<AnyLayer> layers) {
  for (const AnyLayer& layer : layers) add(layer);
}

Sequential::Sequential(const std::vector<NamedLayer>& layers) {
  for (const auto& [name, layer] : layers) add(name, layer);
}

Sequential& Sequential::add(AnyLayer layer) { return add(std::to_string(size()), std::move(layer)); }

Sequential& Sequential::add(std::string name, AnyLayer layer) {
  add_child(std::move(name), std::move(layer));
  return *this;
}

const Layer& Sequential::child_at(Index position) const {
  if (position < -size() || position >= size()) {
    fail("Sequential: expected a position among its {} layers, got {}", size(), position);
  }
  return *children()[position < 0 ? position + size() : position].layer;
}

void Sequential::refuse_type(Index position) const {
  fail("Sequential: layer {} is not of the type asked for, but {}", position, child_at(position).describe());
}

Sequential Sequential::clone() const { return Sequential(Layer::clone()->children()); }

Traits Sequential::traits() const { return detail::container_traits(children(), 1); }

Shape Sequential::child_input_shape(Index position, const Shape& input) const {
  Shape shape = input;
  for (Index i = 0; i < position; ++i) shape = child_shape(i, shape, i > 0 ? std::optional(i - 1) : std::nullopt);
  return shape;
}

void Sequential::compute(ConstView x, View y, Record& record) const {
  run_steps(*this, x, [&] { detail::chain_forward(children(), x, y, record); });
}

void Sequential::compute_gradients(const Backward& pass, Record& record) const {
  run_steps(*this, pass.x, [&] { detail::chain_backward(children(), pass.dy, pass.dx, record); });
}

std::unique_ptr<Layer> Sequential::shallow_copy() const { return std::make_unique<Sequential>(children()); }

}  // namespace minicnn
