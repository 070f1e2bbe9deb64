#include <minicnn/models/predictor.hpp>

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/layers/detail/normalizer.hpp>
#include <minicnn/models/detail/chain.hpp>
#include <minicnn/models/detail/fusion.hpp>
#include <minicnn/models/sequential.hpp>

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

void fold_batch_norms(Layer& layer) {
  for (const NamedLayer& child : layer.children()) fold_batch_norms(*child.layer);
  if (exactly<Sequential>(layer) == nullptr) return;
  std::vector<NamedLayer> folded;
  for (const NamedLayer& child : layer.children()) {
    const auto* const norm = exactly<BatchNorm>(*child.layer);
    const auto* const conv = folded.empty() ? nullptr : exactly<Conv2D>(*folded.back().layer);
    if (norm != nullptr && conv != nullptr && conv->out_channels() == norm->channels()) {
      folded.back().layer = fold(*conv, *norm);
    } else {
      folded.push_back(child);
    }
  }
  static_cast<Sequential&>(layer) = Sequential(folded);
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
  }

  Traits traits() const override { return traits_; }

 private:
  struct Split {
    Index layers = 0;  // that run in chunks
    Index images = 0;  // in a chunk
    Shape between;
  };

  // A chunk holds as many images as keep its largest tensor in L2. It goes on for as long as a layer uses each
  // weight often enough to repay reading all of them again for every chunk.
  Split split(const Shape& input) const {
    constexpr Index kChunkFloats = 32768;
    constexpr Index kCheapWeights = 16384;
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

  void compute(ConstView x, View y, Record& record) const override {
    const std::span layers(children());
    const Split plan = x.shape().rank() > 1 && x.shape()[0] > 1 ? split(x.shape()) : Split{};
    if (plan.layers == 0 || plan.images == x.shape()[0]) return detail::chain_forward(layers, x, y, record);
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
  std::vector<Index> weights_;  // per layer, as far as samples stay independent
};

}  // namespace

Predictor::Predictor(const Layer& model) {
  const std::shared_ptr<Layer> frozen = model.clone();
  fold_batch_norms(*frozen);
  for (const NamedParameter& each : frozen->state()) each.parameter.seal();
  model_ = exactly<Sequential>(*frozen) != nullptr ? std::make_shared<DepthFirst>(frozen->children()) : frozen;
}

}  // namespace minicnn
