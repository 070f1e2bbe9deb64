#include <minicnn/models/onnx/detail/flow.hpp>

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/models/detail/architecture.hpp>

namespace minicnn::detail::onnx {
namespace {

constexpr std::size_t kMaxMergedTensors = 256;
constexpr Index kMergesPerLayer = 16;  // on average; it bounds the time spent on a tangled graph

Stage* common_stage(Stage* a, Stage* b) {
  while (a != b) a->depth > b->depth ? a = a->parent : b = b->parent;
  return a;
}

void expect_few_layers(Index count) {
  if (count >= kMaxStoredLayers) {
    fail("expected a graph that unfolds into fewer than {} layers, got a larger or more tangled one", kMaxStoredLayers);
  }
}

}  // namespace

Stage* Flow::append(Stage* from, AnyLayer layer, Index layers) {
  expect_few_layers(from->layers + layers);
  if (layer->traits().sample_rank == from->shape.rank()) {
    fail("expected a batch axis for {}, got {}", layer->describe(), from->shape);
  }
  const Shape shape = layer->output_shape(from->shape);
  return &stages_.emplace_back(Stage{from, std::move(layer), shape, from->depth + 1, from->layers + layers});
}

Stage* Flow::merge(Merge how, std::vector<Stage*> parts) {
  if (parts.size() > kMaxMergedTensors) fail("expected at most {} inputs, got {}", kMaxMergedTensors, parts.size());
  const std::vector<Stage*> given = parts;
  // DenseNet joins (a, b), then (a, b, c): the second continues from the first.
  for (auto end = parts.end(); how == Merge::concatenate && end - parts.begin() > 1; --end) {
    if (const auto found = concatenations_.find({parts.begin(), end}); found != concatenations_.end()) {
      parts.erase(parts.begin() + 1, end);
      parts[0] = found->second;
      break;
    }
  }
  if (parts.size() == 1) return parts[0];

  Stage* fork = parts[0];
  for (Stage* part : parts) fork = common_stage(fork, part);
  std::vector<Stage*> ends;
  Index layers = 1;
  for (auto first = parts.begin(), last = first; first != parts.end(); first = last) {
    // Neighbours that share layers beyond the fork merge first.
    last = std::find_if(first + 1, parts.end(), [&](Stage* part) { return common_stage(*first, part) == fork; });
    ends.push_back(merge(how, {first, last}));
    layers += 1 + ends.back()->layers - fork->layers;
  }
  expect_few_layers(fork->layers + layers);
  expect_few_layers((merged_layers_ += layers) / kMergesPerLayer);
  if (how != Merge::concatenate && ends.size() == 2 && ends[0]->depth < ends[1]->depth) {
    std::swap(ends[0], ends[1]);  // the body, then the shortcut
  }
  std::vector<NamedLayer> branches;
  for (const Stage* end : ends) {
    const Index length = end->depth - fork->depth;
    branches.push_back({std::to_string(branches.size()), length == 0   ? AnyLayer(Identity())
                                                         : length == 1 ? end->layer
                                                                       : AnyLayer(path(fork, end))});
  }
  Stage* const merged = append(fork, Parallel(how, branches), layers);
  if (how == Merge::concatenate) concatenations_[given] = merged;
  return merged;
}

Sequential Flow::path(const Stage* from, const Stage* to) {
  std::vector<NamedLayer> layers;
  for (; to != from; to = to->parent) layers.push_back({std::to_string(to->depth - from->depth - 1), to->layer});
  std::ranges::reverse(layers);
  return Sequential(layers);
}

}  // namespace minicnn::detail::onnx
