#include <minicnn/models/classifier.hpp>

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/training/losses.hpp>
#include <minicnn/layers/conv2d.hpp>
#include <minicnn/layers/linear.hpp>
#include <minicnn/layers/scaling.hpp>
#include <minicnn/layers/softmax.hpp>
#include <minicnn/models/layer_types.hpp>
#include <minicnn/models/networks.hpp>
#include <minicnn/models/predictor.hpp>

#include <numeric>
#include <set>

namespace minicnn {
namespace {

double share_of(Index part, Index whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

Index class_count(const Layer& model, const Shape& sample) {
  const Shape output = model.output_shape(sample.with_batch());
  if (output.rank() != 2) fail("expected a classifier, which gives (N, classes), got a model that gives {}", output);
  return output[1];
}

Sequential with_new_head(const Sequential& model, Index classes) {
  std::vector<NamedLayer> layers = model.children();
  NamedLayer* last = nullptr;
  for (NamedLayer& each : layers) {
    if (!each.layer->parameters().empty()) last = &each;
  }
  if (last == nullptr) fail("expected a head with weights to replace for {} new classes, got none", classes);
  const Layer* const head = &*last->layer;
  const bool is_linear = dynamic_cast<const Linear*>(head) != nullptr;
  if (const auto* const inner = dynamic_cast<const Sequential*>(head)) {
    last->layer = with_new_head(*inner, classes);
  } else if (is_linear || dynamic_cast<const Conv2D*>(head) != nullptr) {
    Config config = head->config();
    config.options.at(is_linear ? "out_features" : "out_channels") = classes;
    last->layer = find_layer_type(config.type).make(config, {});
  } else {
    fail("expected a Linear or Conv2D head to replace for {} new classes, got {}", classes, head->describe());
  }
  return Sequential(layers);
}

}  // namespace

std::string_view default_network(const Shape& image) {
  const bool small = image.rank() == 3 && std::min(image[1], image[2]) >= 4 && std::max(image[1], image[2]) <= 32;
  return small ? "convnet" : "resnet8";
}

ModelFile new_classifier(std::string_view network_name, const Dataset& data) {
  const ModelInfo info{data.sample_shape(), data.classes()};
  const Sequential body = network(network_name, info.input, std::ssize(info.classes));
  const ChannelStatistics statistics = channel_statistics(data);
  std::vector<NamedLayer> layers{{"normalize", Normalize(statistics.mean, statistics.deviation)}};
  layers.insert(layers.end(), body.children().begin(), body.children().end());
  return {Sequential(layers), info};
}

ModelFile adapt_classifier(const ModelFile& trained, const Dataset& data) {
  ModelFile result{logits_of(trained.model), {data.sample_shape(), data.classes()}};
  const std::vector<std::string>& known = trained.info.classes;
  const std::vector<std::string> wanted = data.classes();
  const bool same_count = class_count(result.model, result.info.input) == std::ssize(wanted);
  if (!same_count || (!known.empty() && !std::ranges::is_permutation(known, wanted))) {
    result.model = with_new_head(result.model, std::ssize(wanted));
  } else if (!known.empty()) {
    result.info.classes = known;
  }
  return result;
}

Sequential logits_of(const Sequential& model) {
  std::vector<NamedLayer> layers = model.children();
  const Layer* const last = layers.empty() ? nullptr : &*layers.back().layer;
  if (const auto* const inner = dynamic_cast<const Sequential*>(last)) {
    layers.back().layer = logits_of(*inner);
  } else if (dynamic_cast<const Softmax*>(last) != nullptr || dynamic_cast<const LogSoftmax*>(last) != nullptr) {
    layers.pop_back();
  }
  return Sequential(layers);
}

double ClassScore::precision() const { return share_of(correct, predicted); }
double ClassScore::recall() const { return share_of(correct, samples); }
double ClassScore::f1() const { return share_of(2 * correct, samples + predicted); }

Index Evaluation::correct() const {
  Index count = 0;
  for (const ClassScore& score : per_class()) count += score.correct;
  return count;
}

double Evaluation::accuracy() const { return share_of(correct(), std::ssize(labels)); }

std::vector<ClassScore> Evaluation::per_class() const {
  std::vector<ClassScore> scores(classes.size());
  for (std::size_t i = 0; i < labels.size(); ++i) {
    ++scores.at(labels[i]).samples;
    ++scores.at(predictions.at(i)).predicted;
    scores[labels[i]].correct += labels[i] == predictions[i] ? 1 : 0;
  }
  return scores;
}

Evaluation evaluate(const Layer& model, const Dataset& data) {
  Evaluation result{data.classes(), {}, {}};
  const Index classes = class_count(model, data.sample_shape());
  if (classes != std::ssize(result.classes)) {
    fail("expected a model with an output for each of {} classes, got {}", result.classes.size(), classes);
  }
  const Predictor predictor(model);
  const Index batch_size = std::clamp<Index>((Index{1} << 22) / data.sample_shape().elements(), 1, 256);
  std::vector<Index> numbers;
  Batch batch;
  Tensor logits, unused_gradient;
  for (Index first = 0; first < data.size(); first += batch_size) {
    numbers.resize(std::min(batch_size, data.size() - first));
    std::iota(numbers.begin(), numbers.end(), first);
    batch.load(data, numbers);
    predictor(batch.samples, logits);
    result.loss += cross_entropy(logits, batch.labels, unused_gradient) * share_of(std::ssize(numbers), data.size());
    for (Index i = 0; i < std::ssize(numbers); ++i) {
      const float* const row = logits.data() + i * classes;
      result.labels.push_back(batch.labels.data()[i]);
      result.predictions.push_back(std::max_element(row, row + classes) - row);
    }
  }
  return result;
}

Evaluation evaluate(const ModelFile& classifier, const Dataset& data) {
  const Sequential model = logits_of(classifier.model);
  std::vector<std::string> names = classifier.info.classes;
  if (names.empty()) {
    const Index count = class_count(model, data.sample_shape());
    for (Index i = 0; i < count; ++i) names.push_back(std::to_string(i));
    const std::set<std::string> numbers(names.begin(), names.end());
    if (!std::ranges::all_of(data.classes(), [&](const auto& name) { return numbers.contains(name); })) {
      names = data.classes();
    }
  }
  return evaluate(model, Subset::with_classes(data, names));
}

}  // namespace minicnn
