#include <minicnn/models/parallel.hpp>

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/kernels/arrays.hpp>
#include <minicnn/models/detail/chain.hpp>
#include <minicnn/models/detail/fusion.hpp>
#include <minicnn/models/detail/merging.hpp>

#include <array>

namespace minicnn {
namespace {

constexpr std::array<std::string_view, 3> kMergeNames = {"add", "multiply", "concatenate"};

std::string name_of(Merge merge) { return std::string(kMergeNames.at(static_cast<std::size_t>(merge))); }

std::vector<NamedLayer> numbered(std::initializer_list<AnyLayer> layers) {
  std::vector<NamedLayer> named;
  for (const AnyLayer& layer : layers) named.push_back({std::to_string(named.size()), layer});
  return named;
}

Shape merged_shape(Merge merge, const Shape& so_far, const Shape& branch) {
  const bool joins = merge == Merge::concatenate;
  bool fits = branch.rank() == so_far.rank() && (!joins || branch.rank() >= 2);
  Shape result;
  for (Index axis = 0; fits && axis < branch.rank(); ++axis) {
    const Index a = so_far[axis];
    const Index b = branch[axis];
    fits = a == b || (joins ? axis == 1 : a == 1 || b == 1);
    result.push_back(joins && axis == 1 ? a + b : std::max(a, b));
  }
  if (!fits) fail("expected branches whose outputs can {}, got {} and {}", name_of(merge), so_far, branch);
  return result;
}

// A shortcut that only passes its input on need not copy it.
bool is_skipped(const Layer& branch, Merge merge, const Record& record) {
  return merge == Merge::add && !record.inspecting() && detail::exactly<Identity>(branch) != nullptr;
}

}  // namespace

Parallel::Parallel(Merge merge, std::initializer_list<AnyLayer> branches) : Parallel(merge, numbered(branches)) {}

Parallel::Parallel(Merge merge, const std::vector<NamedLayer>& branches) : merge_(merge) {
  if (branches.size() < 2) fail("Parallel: expected at least 2 branches, got {}", branches.size());
  for (const auto& [name, layer] : branches) add_child(name, layer);
}

Parallel Parallel::from_config(const Config& config, const std::vector<NamedLayer>& children) {
  const auto& name = config.get<std::string>("merge");
  const auto* const found = std::ranges::find(kMergeNames, name);
  if (found == kMergeNames.end()) fail("Parallel: expected add, multiply or concatenate, got '{}'", name);
  return {static_cast<Merge>(found - kMergeNames.begin()), children};
}

std::string Parallel::describe() const { return "Parallel " + name_of(merge_); }
Config Parallel::config() const { return {"Parallel", {{"merge", name_of(merge_)}}}; }

Traits Parallel::traits() const {
  Traits result = detail::container_traits(children(), std::ssize(children()));
  if (result.layouts == Layouts::any) result.layouts = Layouts::channels_last;  // merging needs one layout
  return result;
}

Shape Parallel::infer_shape(const Shape& input) const {
  Shape shape = child_shape(0, input);
  for (Index i = 1; i < std::ssize(children()); ++i) shape = merged_shape(merge_, shape, child_shape(i, input));
  return shape;
}

void Parallel::compute(ConstView x, View y, Record& record) const {
  Scratch scratch[2], wide_scratch[2];  // the first branch's, and each later one's
  ConstView merged;
  for (Index i = 0, channel = 0; i < std::ssize(children()); ++i) {
    const Layer& branch = *children()[i].layer;
    ConstView part = x;
    if (!is_skipped(branch, merge_, record)) {
      const Shape shape = branch.output_shape(x.shape());
      const bool kept = record.recording() && (merge_ == Merge::multiply || branch.traits().needs_output);
      const bool into_y = i == 0 && shape == y.shape();
      const View out = kept     ? record.keep(i, shape, y.layout())
                       : into_y ? View(y.data(), shape, y.layout())  // not lasting: the merge overwrites it
                                : View(scratch[i > 0].reserve(shape.elements()), shape, y.layout());
      record.forward(i, branch, x, out);
      part = out;
    }
    if (merge_ == Merge::concatenate) {
      detail::put_channels(part, y, channel);
      channel += part.shape()[1];
      continue;
    }
    part = detail::broadcast(part, y.shape(), wide_scratch[i > 0]);
    if (i > 0 && merge_ == Merge::add) kernels::add(merged.data(), part.data(), y.data(), y.size());
    if (i > 0 && merge_ == Merge::multiply) kernels::multiply(merged.data(), part.data(), y.data(), y.size());
    merged = i == 0 ? part : y;
  }
}

void Parallel::compute_gradients(const Backward& pass, Record& record) const {
  const ConstView dy = pass.dy;
  const auto branches = std::ssize(children());
  const auto shape_of = [&](Index i) { return children()[i].layer->output_shape(pass.x.shape()); };
  for (Index i = 0, channel = 0; i < branches; ++i) {
    const Shape shape = shape_of(i);
    Scratch dy_scratch, scratch, dx_scratch;
    ConstView gradient = dy;
    if (merge_ == Merge::concatenate) {
      const View part(dy_scratch.reserve(shape.elements()), shape, dy.layout());
      detail::take_channels(dy, channel, part);
      channel += shape[1];
      gradient = part;
    } else if (merge_ == Merge::multiply) {  // dy times every other branch
      const View product(dy_scratch.reserve(dy.size()), dy.shape(), dy.layout());
      for (Index other = 0; other < branches; ++other) {
        if (other == i) continue;
        const ConstView factor =
            detail::broadcast({record.kept(other), shape_of(other), dy.layout()}, dy.shape(), scratch);
        kernels::multiply(gradient.data(), factor.data(), product.data(), dy.size());
        gradient = product;
      }
    }
    gradient = detail::sum_to(gradient, shape, scratch);

    const Layer& branch = *children()[i].layer;
    if (!is_skipped(branch, merge_, record)) {
      const View dx =
          i == 0 || !pass.dx ? pass.dx : View(dx_scratch.reserve(pass.dx.size()), pass.dx.shape(), pass.dx.layout());
      record.backward(i, branch, gradient, dx);
      gradient = dx;
    }
    if (pass.dx && gradient.data() != pass.dx.data()) i == 0 ? copy(gradient, pass.dx) : add_to(gradient, pass.dx);
  }
}

std::unique_ptr<Layer> Parallel::shallow_copy() const { return std::make_unique<Parallel>(merge_, children()); }

std::unique_ptr<Layer> Residual::shallow_copy() const {
  return std::make_unique<Residual>(children()[0].layer, children()[1].layer);
}

}  // namespace minicnn
