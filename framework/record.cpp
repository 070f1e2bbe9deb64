#include <minicnn/framework/record.hpp>

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/layer.hpp>
#include <minicnn/framework/profile.hpp>

namespace minicnn {
namespace {

// `view` itself if a layer can use it as it is, or else other memory for the same tensor.
template <class T>
BasicView<T> usable(BasicView<T> view, Layout layout, bool must_last, Buffer& lasting, Scratch& scratch) {
  if (view && view.lies_as(layout) && (view.lasting() || !must_last)) {
    return {view.data(), view.shape(), layout, view.lasting()};
  }
  float* const memory = must_last ? lasting.reserve(view.size()) : scratch.reserve(view.size());
  if constexpr (std::is_const_v<T>) copy(view, View(memory, view.shape(), layout));
  return {memory, view.shape(), layout, must_last};
}

ConstView remembered(ConstView view, bool with_values) {
  return {with_values ? view.data() : nullptr, view.shape(), view.layout(), with_values};
}

}  // namespace

bool Record::training() const { return recording() && context_->options_.training; }
bool Record::inspecting() const { return recording() && context_->options_.inspect; }
bool Record::learns(const Layer& layer) { return layer.trainable(); }
bool Record::belongs_to(const Layer& layer) const { return layer.identity_ && *layer.identity_ == layer_; }
View Record::gradient(const Parameter& parameter) { return context_->accumulator(parameter); }

void Record::update_statistic(const Parameter& statistic, float decay, float weight, const float* values) {
  if (recording()) context_->update_statistic(statistic, decay, weight, values);
}

Random& Record::random() {
  if (!recording()) fail("Record::random: inference has no random stream; check record.training() first");
  return context_->random_;
}

void Record::forward(Index position, const Layer& layer, ConstView x, View y) {
  if (!recording()) {
    Record().run(layer, x, y);
    return;
  }
  if (position >= std::ssize(children_)) children_.resize(position + 1);
  if (!children_[position]) children_[position] = std::make_unique<Record>();
  Record& child = *children_[position];
  child.context_ = context_;
  if (position < std::ssize(running_->children())) child.name_ = running_->children()[position].name;
  child.run(layer, x, y);
}

void Record::backward(Index position, const Layer& layer, ConstView dy, View dx) {
  Record& child = *children_.at(position);
  child.context_ = context_;
  child.run_backward(layer, dy, dx);
}

void Record::run(const Layer& layer, ConstView x, View y) {
  const Profile::Timer timer(layer, x.shape(), false);
  const Traits traits = layer.traits();
  const bool keeps_x = recording() && (traits.needs_input || inspecting());
  const bool keeps_y = recording() && (traits.needs_output || inspecting());

  // An input that reads the same either way leaves the choice to the output.
  Layout x_layout = x.lies_as(y.layout()) ? y.layout() : x.layout();
  if (traits.layouts == Layouts::row_major) x_layout = Layout::row_major;
  if (traits.layouts == Layouts::channels_last) x_layout = Layout::channels_last;
  if (traits.layouts == Layouts::any) x_layout = x.layout();
  const Layout y_layout = traits.layouts == Layouts::any ? y.layout() : x_layout;

  Scratch x_scratch;
  Scratch y_scratch;
  const ConstView input = usable(x, x_layout, keeps_x, x_copy_, x_scratch);
  const View output = usable(y, y_layout, keeps_y, y_copy_, y_scratch);
  if (recording()) {
    layer_ = layer.identity_ ? *layer.identity_ : 0;
    x_ = remembered(input, keeps_x);
    y_ = remembered(output, keeps_y);
    dy_ = {};
    running_ = &layer;
    // Records that this pass does not reach must not show an earlier pass's values.
    for (const auto& child : children_) {
      if (child) child->running_ = nullptr;
    }
  }
  layer.compute(input, output, *this);
  if (output.data() != y.data()) copy(output, y);
}

void Record::run_backward(const Layer& layer, ConstView dy, View dx) {
  if (inspecting()) {
    const View kept(dy_copy_.reserve(dy.size()), dy.shape(), dy.layout());
    copy(dy, kept);
    dy_ = kept;
  }
  if (!dx && !layer.trainable() && !inspecting()) return;
  const Profile::Timer timer(layer, x_.shape(), true);
  const Traits traits = layer.traits();
  const bool any_layout = traits.layouts == Layouts::any;

  Scratch dy_scratch;
  Scratch dx_scratch;
  Backward pass{x_, y_, usable(dy, any_layout ? dy.layout() : y_.layout(), false, dy_copy_, dy_scratch),
                View(nullptr, x_.shape(), x_.layout())};
  if (dx || !traits.can_skip_dx) {
    pass.dx = usable(dx ? dx : pass.dx, any_layout && dx ? dx.layout() : x_.layout(), false, dy_copy_, dx_scratch);
  }
  layer.compute_gradients(pass, *this);
  if (dx && pass.dx.data() != dx.data()) copy(pass.dx, dx);
}

}  // namespace minicnn
