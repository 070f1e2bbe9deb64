#include <minicnn/models/detail/chain.hpp>

#include <minicnn/models/detail/fusion.hpp>

namespace minicnn::detail {

// Slot 0 holds the number of steps and then the position of each; slot 1 + i the input of position i, if kept.
void chain_forward(std::span<const NamedLayer> layers, ConstView x, View y, Record& record) {
  if (layers.empty()) return copy(x, y);
  const auto size = std::ssize(layers);
  Index* const steps = record.recording() ? record.keep<Index>(0, size + 1) : nullptr;
  Scratch scratch[2];  // tensors that backward will not read take turns in these
  for (Index position = 0, count = 0; position < size; ++count) {
    const Step step(layers.subspan(position), !record.inspecting());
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
    if (steps != nullptr) steps[0] = count + 1, steps[count + 1] = position;
    x = out;
    position = next;
  }
}

void chain_backward(std::span<const NamedLayer> layers, ConstView dy, View dx, Record& record) {
  if (layers.empty()) return dx ? copy(dy, dx) : void();
  const auto* const steps = record.kept<Index>(0);
  // Gradients go back no further than something needs them.
  const auto learns = [](const NamedLayer& each) { return Record::learns(*each.layer); };
  const Index first_needed = dx || record.inspecting() ? 0 : std::ranges::find_if(layers, learns) - layers.begin();
  Scratch scratch[2];
  for (Index count = steps[0]; count > 0; --count) {
    const Index position = steps[count];
    View out = position == 0 ? dx : View();
    if (position > first_needed) {
      const ConstView input = record.child(steps[count - 1]).output();
      out = View(scratch[count % 2].reserve(input.size()), input.shape(), input.layout());
    }
    record.backward(position, Step(layers.subspan(position), !record.inspecting()).layer(), dy, out);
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
