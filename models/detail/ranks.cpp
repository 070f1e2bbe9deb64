#include <minicnn/models/detail/ranks.hpp>

#include <minicnn/framework/kernels/updates.hpp>

namespace minicnn::detail {

Ranks::Ranks(const Cluster* cluster, const Layer& model) : cluster_(cluster) {
  for (const auto& [name, parameter] : model.state()) {
    if (std::ranges::count(tensors_, parameter) == 0) tensors_.push_back(parameter);
  }
}

void Ranks::sum(std::span<float> values) const {
  if (size() > 1) cluster_->sum(values);
}

// They agree if each bit is set on all ranks or on none.
bool Ranks::agree(std::uint64_t digest) const {
  std::array<float, 64> bits{};
  for (std::size_t i = 0; i < bits.size(); ++i) bits[i] = static_cast<float>(digest >> i & 1U);
  sum(bits);
  return std::ranges::all_of(bits, [&](float count) { return count == 0 || count == static_cast<float>(size()); });
}

void Ranks::sum_parts() {
  Index count = 0;
  for (const View& part : parts_) count += part.size();
  float* const packed = packed_.reserve(count);
  for (float* at = packed; const View& part : parts_) at = std::ranges::copy(part, at).out;
  sum({packed, packed + count});
  for (const float* at = packed; const View& part : parts_) at = std::ranges::copy_n(at, part.size(), part.data()).in;
  parts_.clear();
}

void Ranks::copy_first_model() {
  if (size() == 1) return;
  for (const Parameter& tensor : tensors_) {
    const View values = parts_.emplace_back(tensor.edit());
    if (rank() != 0) std::ranges::fill(values, 0.0F);
  }
  sum_parts();
}

void Ranks::merge_step(Context& context, std::span<float> figures) {
  if (size() == 1) return;
  versions_.clear();
  for (const Parameter& tensor : tensors_) versions_.push_back(tensor.version());
  context.apply_statistics();
  parts_.emplace_back(figures.data(), Shape{figures.size()});
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    const Parameter& tensor = tensors_[i];
    if (const View gradient = context.pending_gradient(tensor)) parts_.push_back(gradient);
    // Constants are left alone, since averaging equal numbers can round them.
    if (tensor.kind() != Parameter::Kind::statistic || tensor.version() == versions_[i]) continue;
    const View values = parts_.emplace_back(tensor.edit());
    kernels::scale_in_place(values.data(), values.size(), 1 / static_cast<float>(size()));
  }
  sum_parts();
}

}  // namespace minicnn::detail
