#include <minicnn/framework/context.hpp>

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/layer.hpp>

namespace minicnn {

Context::Context(const ContextOptions& options)
    : options_(options), random_(options.seed ? Random(*options.seed) : fork_random()) {}

Context::Call* Context::find_call(const Layer& layer) {
  const auto call = std::ranges::find(calls_, layer.identity_, [](const Call& each) { return each.layer.lock(); });
  if (call == calls_.end()) return nullptr;
  call->record.context_ = this;  // the context may have moved
  return &*call;
}

Context::Call& Context::start_call(const Layer& layer) {
  if (!layer.identity_) fail("{}: expected a layer, got one that was moved from", layer.describe());
  calls_.remove_if([](const Call& call) { return call.layer.expired(); });
  if (find_call(layer) == nullptr) calls_.emplace_front().layer = layer.identity_;
  Call& call = *find_call(layer);
  calls_.splice(calls_.begin(), calls_, std::ranges::find(calls_, &call, [](Call& each) { return &each; }));
  call.awaits_backward = false;
  return call;
}

// The entry of a parameter, with zeros in place of a stale sum.
Context::Pending& Context::pending(const Parameter& parameter) {
  auto found = pending_.find(parameter.identity());
  if (found == pending_.end()) {
    found = pending_.emplace(parameter.identity(), Pending{parameter, uninitialized(parameter.shape())}).first;
  }
  Pending& entry = found->second;
  if (!entry.live) {
    std::fill_n(entry.sum.data(), entry.sum.size(), 0.0F);
    entry.decay = 1;
  }
  return entry;
}

const Tensor& Context::gradient(const Parameter& parameter) { return pending(parameter).sum; }

View Context::accumulator(const Parameter& parameter) {
  Pending& entry = pending(parameter);
  entry.live = entry.live || parameter.trainable();
  return entry.sum;
}

View Context::pending_gradient(const Parameter& parameter) {
  const auto found = pending_.find(parameter.identity());
  return found != pending_.end() && found->second.live && parameter.trainable() ? View(found->second.sum) : View();
}

void Context::clear_gradient(const Parameter& parameter) {
  if (const auto found = pending_.find(parameter.identity()); found != pending_.end()) found->second.live = false;
}

void Context::clear() {
  for (auto& [identity, entry] : pending_) entry.live = false;
}

void Context::update_statistic(const Parameter& statistic, float decay, float weight, const float* values) {
  if (statistic.frozen()) return;
  Pending& entry = pending(statistic);
  entry.live = true;
  entry.decay *= decay;
  for (float& sum : View(entry.sum)) sum = decay * sum + weight * *values++;
}

void Context::apply_statistics() {
  for (auto& [identity, entry] : pending_) {
    if (!entry.live || entry.parameter.kind() == Parameter::Kind::weight) continue;
    const float* sum = entry.sum.data();
    for (float& value : entry.parameter.edit()) value = entry.decay * value + *sum++;
    entry.live = false;
  }
}

const Record* Context::find(const Record& record, std::string_view position) {
  if (position.empty()) return &record;
  for (const auto& child : record.children_) {
    if (!child || child->running_ == nullptr) continue;
    const std::string& name = child->name_;
    if (!name.empty() && position != name && !position.starts_with(name + ".")) continue;
    const std::size_t used = name.empty() ? 0 : std::min(position.size(), name.size() + 1);
    if (const Record* found = find(*child, position.substr(used))) return found;
  }
  return nullptr;
}

void Context::find(const Record& record, const Layer& layer, std::vector<const Record*>& found) {
  if (record.running_ == nullptr) return;
  if (record.belongs_to(layer)) found.push_back(&record);
  for (const auto& child : record.children_) {
    if (child) find(*child, layer, found);
  }
}

const Record& Context::record(std::string_view position) const {
  if (!options_.inspect) fail("position '{}': expected a context made with {{.inspect = true}}", position);
  const Record* const found = calls_.empty() ? nullptr : find(calls_.front().record, position);
  if (found == nullptr) fail("expected a position that the last forward pass reached, got '{}'", position);
  return *found;
}

const Record& Context::record(const Layer& layer) const {
  std::vector<const Record*> found;
  for (const Call& call : calls_) {
    if (found.empty()) find(call.record, layer, found);
  }
  if (found.size() > 1) fail("{}: the layer ran at {} positions; name one", layer.describe(), found.size());
  if (found.empty()) {
    fail(
        "{}: expected a forward pass of this layer in this context (made with {{.inspect = true}}, if the layer is "
        "inside a model), got none",
        layer.describe());
  }
  return *found.front();
}

Tensor Context::activation(std::string_view position) const { return to_tensor(record(position).y_); }

Tensor Context::activation_gradient(std::string_view position) const {
  const ConstView dy = record(position).dy_;
  if (!dy) fail("position '{}': expected a backward pass that reached it, got none", position);
  return to_tensor(dy);
}

}  // namespace minicnn
