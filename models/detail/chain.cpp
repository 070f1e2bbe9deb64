#include <minicnn/models/detail/chain.hpp>

#include <minicnn/models/detail/fusion.hpp>

namespace minicnn::detail {

namespace {

// Where a step began. Slot 0 holds these, and then one at the end; slot 1 + i the input of position i, if kept.
struct Stop {
  Index position;
  Handover handover = {};  // from the step before
};

Step step_at(std::span<const NamedLayer> layers, Stop* stop, const Record& record) {
  return {layers.subspan(stop->position), !record.inspecting(), &stop[0].handover, &stop[1].handover};
}

}  // namespace

void chain_forward(std::span<const NamedLayer> layers, ConstView x, View y, Record& record) {
  if (layers.empty()) return copy(x, y);
  const auto size = std::ssize(layers);
  Stop* const stops = record.recording() ? record.keep<Stop>(0, size + 1) : nullptr;
  if (stops != nullptr) std::fill_n(stops, size + 1, Stop{size});
  Scratch scratch[2];  // tensors that backward will not read take turns in these
  for (Index position = 0, count = 0; position < size; ++count) {
    if (stops != nullptr) stops[count].position = position;
    const Step step = stops != nullptr ? step_at(layers, stops + count, record)
                                       : Step(layers.subspan(position), true, nullptr, nullptr);
    const Index next = position + step.length();
    View out = y;
    if (next < size) {
      const Shape shape = step.layer().output_shape(x.shape());
      const Traits traits = step.layer().traits();
      const Traits reader = layers[next].layer->traits();
      const bool for_plain_reader = traits.layouts == Layouts::any && reader.layouts == Layouts::row_major;
      const Layout layout = for_plain_reader ? Layout::row_major : natural_layout(traits, x.layout());
      const bool kept = record.recording() && (traits.needs_output || reader.needs_input || record.inspecting());
      out = kept ? record.keep(1 + next, shape, layout)
                 : View(scratch[count % 2].reserve(shape.elements()), shape, layout);
    }
    record.forward(position, step.layer(), x, out);
    x = out;
    position = next;
  }
}

void chain_backward(std::span<const NamedLayer> layers, ConstView dy, View dx, Record& record) {
  if (layers.empty()) return dx ? copy(dy, dx) : void();
  const std::span stops(record.keep<Stop>(0, std::ssize(layers) + 1), layers.size() + 1);
  const Index steps = std::ranges::find(stops, std::ssize(layers), &Stop::position) - stops.begin();
  // Gradients go back no further than something needs them.
  const auto learns = [](const NamedLayer& each) { return Record::learns(*each.layer); };
  const Index first_needed = dx || record.inspecting() ? 0 : std::ranges::find_if(layers, learns) - layers.begin();
  Scratch scratch[2];
  for (Index count = steps - 1; count >= 0; --count) {
    const Index position = stops[count].position;
    View out = position == 0 ? dx : View();
    if (position > first_needed) {
      const ConstView input = record.child(stops[count - 1].position).output();
      out = View(scratch[count % 2].reserve(input.size()), input.shape(), input.layout());
    }
    record.backward(position, step_at(layers, &stops[count], record).layer(), dy, out);
    if (!out) return;
    dy = out;
  }
}

Layout natural_layout(const Traits& traits, Layout input) {
  if (traits.layouts == Layouts::matching) return input;
  return traits.layouts == Layouts::row_major ? Layout::row_major : Layout::channels_last;
}

Traits container_traits(std::span<const NamedLayer> layers, Index readers) {
  Traits result{.needs_input = false,
                .needs_output = false,
                .can_skip_dx = true,
                .layouts = Layouts::matching,
                .per_sample = true};
  for (const NamedLayer& each : layers) {
    const Traits traits = each.layer->traits();
    if (readers-- > 0 && traits.needs_input) result.needs_input = true;  // kept once here, not by each reader
    result.per_sample = result.per_sample && traits.per_sample;
    if (!result.sample_rank) result.sample_rank = traits.sample_rank;
    if (traits.layouts == Layouts::any || traits.layouts == Layouts::channels_last) result.layouts = Layouts::any;
    if (traits.layouts == Layouts::row_major && result.layouts != Layouts::any) result.layouts = Layouts::row_major;
  }
  return result;
}

}  // namespace minicnn::detail
