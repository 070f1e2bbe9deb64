#include <minicnn/framework/training/losses.hpp>

#include <minicnn/framework/base/detail/denormals.hpp>
#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/kernels/losses.hpp>

#include <cmath>

namespace minicnn {
namespace {

constexpr Index kMaxLossClasses = Index{1} << 24;  // the kernel compares labels as floats

// The view itself if it lies as `layout`, or else a copy that does.
ConstView loss_operand(ConstView view, Layout layout, Scratch& scratch) {
  if (view.lies_as(layout)) return view;
  const View reordered(scratch.reserve(view.size()), view.shape(), layout);
  copy(view, reordered);
  return reordered;
}

void check_cross_entropy(const Shape& logits, const Shape& labels, const CrossEntropyOptions& options) {
  if (logits.rank() < 2 || logits.elements() == 0 || logits[1] > kMaxLossClasses) {
    fail("cross_entropy: expected logits (N, classes, ...) of 1 to {} classes, got {}", kMaxLossClasses, logits);
  }
  const Shape expected = logits.without_batch().with(0, logits[0]);
  if (labels != expected) fail("cross_entropy: expected labels {} for logits {}, got {}", expected, logits, labels);
  const std::vector<float>& weights = options.class_weights;
  if (!weights.empty() && std::ssize(weights) != logits[1]) {
    fail("cross_entropy: expected {} class weights, got {}", logits[1], weights.size());
  }
  for (const float weight : weights) {
    if (!std::isfinite(weight) || weight < 0) fail("cross_entropy: expected class weights from 0 up, got {}", weight);
  }
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1)) {
    fail("cross_entropy: expected label smoothing from 0 to 1, got {}", options.label_smoothing);
  }
}

// Writes the labels as the kernel wants them, and gives the sum of their weights.
double weigh_labels(const Labels& labels, Index classes, const CrossEntropyOptions& options, float* as_floats) {
  double total = 0;
  for (const std::int64_t label : std::span(labels.data(), labels.size())) {
    const bool ignored = label == options.ignored_label;
    *as_floats++ = ignored ? -1 : static_cast<float>(label);
    if (ignored) continue;
    if (label < 0 || label >= classes) fail("cross_entropy: expected labels from 0 to {}, got {}", classes - 1, label);
    total += options.class_weights.empty() ? 1 : options.class_weights[label];
  }
  return total;
}

float mean_pair_loss(std::string_view name, kernels::PairLoss kind, ConstView x, ConstView targets,
                     const Output& gradient) {
  if (x.size() == 0) fail("{}: expected at least one element, got {}", name, x.shape());
  if (targets.shape() != x.shape()) fail("{}: expected targets of shape {}, got {}", name, x.shape(), targets.shape());
  gradient.prepare(x.shape(), targets);  // refuses a buffer that overlaps the targets
  const View dx = gradient.prepare(x.shape(), x);
  const detail::FlushDenormals flush;
  Scratch x_memory, target_memory;
  const auto count = static_cast<double>(x.size());
  const double sum = kernels::pair_loss(kind, loss_operand(x, dx.layout(), x_memory).data(),
                                        loss_operand(targets, dx.layout(), target_memory).data(), dx.data(), x.size(),
                                        static_cast<float>(1 / count));
  return static_cast<float>(sum / count);
}

}  // namespace

float cross_entropy(const Input& logits, const Labels& labels, const Output& gradient,
                    const CrossEntropyOptions& options) {
  ConstView x = logits.view();
  check_cross_entropy(x.shape(), labels.shape(), options);
  const Index classes = x.shape()[1];
  Scratch label_memory, x_memory, dx_memory;
  float* const float_labels = label_memory.reserve(std::ssize(labels));
  const double total = weigh_labels(labels, classes, options, float_labels);
  const double scale = total > 0 ? 1 / total : 0;

  View dx = gradient.prepare(x.shape(), x);
  if (x.shape().elements_from(2) == 1) {  // The kernel's lanes run along pixels, so take the batch as one image.
    x = {x.data(), {1, classes, x.shape()[0]}, Layout::channels_last};
    dx = {dx.data(), x.shape(), Layout::channels_last};
  }
  const View planes = dx.lies_as(Layout::row_major) ? dx : View(dx_memory.reserve(dx.size()), dx.shape());
  const detail::FlushDenormals flush;
  const double sum =
      kernels::cross_entropy({.samples = x.shape()[0],
                              .classes = classes,
                              .positions = x.shape().elements_from(2),
                              .logits = loss_operand(x, Layout::row_major, x_memory).data(),
                              .labels = float_labels,
                              .weights = options.class_weights.empty() ? nullptr : options.class_weights.data(),
                              .smoothing = options.label_smoothing,
                              .scale = static_cast<float>(scale),
                              .gradient = planes.data()});
  if (planes.data() != dx.data()) copy(planes, dx);
  return static_cast<float>(sum * scale);
}

float mean_squared_error(const Input& values, const Input& targets, const Output& gradient) {
  return mean_pair_loss("mean_squared_error", kernels::PairLoss::squared_error, values.view(), targets.view(),
                        gradient);
}

float binary_cross_entropy(const Input& probabilities, const Input& targets, const Output& gradient) {
  const float loss = mean_pair_loss("binary_cross_entropy", kernels::PairLoss::binary_of_probability,
                                    probabilities.view(), targets.view(), gradient);
  if (!std::isnan(loss)) return loss;
  for (const float p : probabilities.view()) {
    if (p < 0 || p > 1) fail("binary_cross_entropy: expected probabilities from 0 to 1, got {}", p);
  }
  return loss;
}

float binary_cross_entropy_with_logits(const Input& logits, const Input& targets, const Output& gradient) {
  return mean_pair_loss("binary_cross_entropy_with_logits", kernels::PairLoss::binary_of_logit, logits.view(),
                        targets.view(), gradient);
}

Loss cross_entropy(const Input& logits, const Labels& labels, const CrossEntropyOptions& options) {
  Loss loss;
  loss.value = cross_entropy(logits, labels, loss.gradient, options);
  return loss;
}

Loss mean_squared_error(const Input& values, const Input& targets) {
  Loss loss;
  loss.value = mean_squared_error(values, targets, loss.gradient);
  return loss;
}

Loss binary_cross_entropy(const Input& probabilities, const Input& targets) {
  Loss loss;
  loss.value = binary_cross_entropy(probabilities, targets, loss.gradient);
  return loss;
}

Loss binary_cross_entropy_with_logits(const Input& logits, const Input& targets) {
  Loss loss;
  loss.value = binary_cross_entropy_with_logits(logits, targets, loss.gradient);
  return loss;
}

}  // namespace minicnn
