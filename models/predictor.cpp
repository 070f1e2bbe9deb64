#include <minicnn/models/predictor.hpp>

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/layers/detail/normalizer.hpp>
#include <minicnn/models/detail/chain.hpp>
#include <minicnn/models/detail/fused_residual.hpp>
#include <minicnn/models/detail/fusion.hpp>
#include <minicnn/models/sequential.hpp>

#include <numeric>

namespace minicnn {
namespace {

using detail::exactly;

// One convolution that does the work of `conv` and then of `norm` in inference.
Conv2D fold(const Conv2D& conv, const BatchNorm& norm) {
  Record inference;
  std::vector<float> state(detail::Normalizer::kState * norm.channels());
  const kernels::Affine affine = detail::Normalizer(norm, inference).prepare(nullptr, 0, state.data());
  Tensor weight = conv.weight().value();
  Tensor bias = conv.has_bias() ? conv.bias().value() : filled({norm.channels()}, 0);
  const Index filter_size = conv.weight().shape().elements_from(1);
  for (Index c = 0; c < norm.channels(); ++c) {
    for (float& value : std::span(weight.data() + c * filter_size, filter_size)) value *= affine.scale[c];
    bias.data()[c] = (bias.data()[c] - affine.mean[c]) * affine.scale[c] + affine.shift[c];
  }
  return conv.with_weights(std::move(weight), std::move(bias));
}

// Rewrites every Sequential in a model: BatchNorm into the convolution in front, and residual sums into theirs.
void simplify(Layer& layer) {
  for (const NamedLayer& child : layer.children()) simplify(*child.layer);
  if (exactly<Sequential>(layer) == nullptr) return;
  const std::vector<NamedLayer>& layers = layer.children();
  std::vector<NamedLayer> simpler;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const AnyLayer* const next = i + 1 < layers.size() ? &layers[i + 1].layer : nullptr;
    const auto* const conv = exactly<Conv2D>(*layers[i].layer);
    const auto* const norm = next != nullptr ? exactly<BatchNorm>(**next) : nullptr;
    if (conv != nullptr && norm != nullptr && conv->out_channels() == norm->channels()) {
      simpler.push_back({layers[i++].name, fold(*conv, *norm)});
    } else if (const auto [fused, covers_next] = detail::fuse_residual(layers[i].layer, next); fused) {
      simpler.push_back({layers[i].name, fused});
      if (covers_next) ++i;
    } else {
      simpler.push_back(layers[i]);
    }
  }
  static_cast<Sequential&>(layer) = Sequential(simpler);
}

// Runs the first layers of a Sequential on a few images at a time, and the rest on the whole batch.
class DepthFirst final : public Sequential {
 public:
  explicit DepthFirst(const std::vector<NamedLayer>& layers) : Sequential(layers), traits_(Sequential::traits()) {
    for (const NamedLayer& each : layers) {
      if (!each.layer->traits().per_sample) break;
      Index count = 0;
      for (const Parameter& weight : each.layer->parameters()) count += weight.shape().elements();
      weights_.push_back(count);
    }
    has_many_jobs_ = size() > 2 && std::accumulate(weights_.begin(), weights_.end(), Index{0}) > kCheapWeights;
  }

  Traits traits() const override { return traits_; }

 private:
  static constexpr Index kCheapWeights = 16384;

  struct Split {
    Index layers = 0;  // that run in chunks
    Index images = 0;  // in a chunk
    Shape between;
  };

  // A chunk holds as many images as keep its largest tensor in L2. It goes on for as long as a layer uses each
  // weight often enough to repay reading all of them again for every chunk.
  Split split(const Shape& input) const {
    constexpr Index kChunkFloats = 32768;
    constexpr Index kLeastPixels = 192;
    Split result{0, input[0], input};
    for (const Index weights : weights_) {
      const Shape next = children()[result.layers].layer->output_shape(result.between);
      const Index largest = std::max(result.between.elements_from(1), next.elements_from(1));
      const Index images = std::clamp<Index>(kChunkFloats / largest, 1, result.images);
      if (next.rank() < 2 || next[0] != input[0]) break;
      if (weights > kCheapWeights && images * next.elements_from(2) < kLeastPixels) break;
      result = {result.layers + 1, images, next};
    }
    return result;
  }

  // A user's layer may start parallel regions of its own, which would get one thread inside the team's.
  void compute(ConstView x, View y, Record& record) const override {
    const auto run = [&] { compute_in_chunks(x, y, record); };
    traits_.per_sample&& has_many_jobs_ ? with_waiting_team(run) : run();
  }

  void compute_in_chunks(ConstView x, View y, Record& record) const {
    const std::span layers(children());
    const Split plan = x.shape().rank() > 1 && x.shape()[0] > 1 ? split(x.shape()) : Split{};
    if (plan.layers < 2 || plan.images == x.shape()[0]) return detail::chain_forward(layers, x, y, record);
    Scratch scratch;
    const bool whole_model = plan.layers == size();
    const View between =
        whole_model ? y : View(scratch.reserve(plan.between.elements()), plan.between, Layout::channels_last);
    parallel_tasks(divide_up(x.shape()[0], plan.images), [&](Index chunk) {
      const Index first = chunk * plan.images;
      const Index count = std::min(plan.images, x.shape()[0] - first);
      Record inference;
      detail::chain_forward(layers.first(plan.layers), x.samples(first, count), between.samples(first, count),
                            inference);
    });
    if (!whole_model) detail::chain_forward(layers.subspan(plan.layers), between, y, record);
  }

  Traits traits_;
  bool has_many_jobs_;
  std::vector<Index> weights_;  // per layer, as far as samples stay independent
};

}  // namespace

Predictor::Predictor(const Layer& model) {
  const std::shared_ptr<Layer> frozen = model.clone();
  simplify(*frozen);
  for (const NamedParameter& each : frozen->state()) each.parameter.seal();
  model_ = exactly<Sequential>(*frozen) != nullptr ? std::make_shared<DepthFirst>(frozen->children()) : frozen;
}

}  // namespace minicnn
