// Gathers the numbers for the page in detail/explain_page.hpp, which draws them.
#include <minicnn/models/explain.hpp>

#include <minicnn/framework/data/detail/json.hpp>
#include <minicnn/layers/pooling_base.hpp>
#include <minicnn/models/detail/explain_page.hpp>
#include <minicnn/models/sequential.hpp>
#include <minicnn/models/summary.hpp>

#include <cmath>
#include <numeric>

namespace minicnn {
namespace {

using detail::Json;

// A number takes 8 / 3 bytes of the page.
constexpr Index kMapNumbers = 500000;      // in all feature maps
constexpr Index kCloseUpNumbers = 250000;  // in all close-ups of pooling
constexpr Index kMapChannels = 8;
constexpr Index kCloseUpChannels = 4;
constexpr Index kCloseUpSide = 32;

// One sample of a batch as (C, H, W). A sequence is one row, and features are channels of one cell.
struct Planes {
  explicit Planes(Tensor batch) : values(std::move(batch)) {
    const Shape shape = values.shape();
    channels = shape.rank() > 1 ? shape[1] : 1;
    width = shape.rank() > 2 ? shape[-1] : 1;
    height = shape.elements_from(2) / width;
  }
  std::span<const float> plane(Index c) const {
    return {values.data() + c * height * width, static_cast<std::size_t>(height * width)};
  }

  Tensor values;
  Index channels, height, width;
};

// As 16-bit fractions of the largest finite size, in base 64. The least integer stands for NaN and infinity.
Json packed_numbers(const std::vector<float>& values) {
  float largest = 0;
  for (const float value : values) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  std::string text;
  std::uint32_t bits = 0;
  int held = 0;
  const auto emit = [&] {
    constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (; held >= 6; held -= 6) text += kDigits[bits >> (held - 6) & 63U];
  };
  for (const float value : values) {
    const long level = !std::isfinite(value) ? -32768 : value == 0 ? 0 : std::lround(value / largest * 32767);
    bits = bits << 16U | static_cast<std::uint16_t>(level);
    held += 16;
    emit();
  }
  if (held > 0) bits <<= 6 - std::exchange(held, 6);
  emit();
  return {{"largest", largest}, {"base64", text}};
}

// The cells [first, first + count) of an axis, in `shown` bins.
struct Crop {
  Index first, count, shown;
};

// Each bin gives its cell of the largest size, so that a lone peak stays visible.
Json packed_maps(const Planes& planes, const std::vector<Index>& channels, Crop rows, Crop columns) {
  std::vector<float> values(channels.size() * rows.shown * columns.shown);
  for (Index i = 0; i < std::ssize(channels); ++i) {
    const auto plane = planes.plane(channels[i]);
    for (Index h = 0; h < rows.count; ++h) {
      for (Index w = 0; w < columns.count; ++w) {
        const float value = plane[(rows.first + h) * planes.width + columns.first + w];
        float& bin =
            values[(i * rows.shown + h * rows.shown / rows.count) * columns.shown + w * columns.shown / columns.count];
        if (std::isnan(value) || std::abs(value) > std::abs(bin)) bin = value;
      }
    }
  }
  Json maps = packed_numbers(values);
  maps.update({{"height", rows.shown}, {"width", columns.shown}});
  return maps;
}

Json shrunk_maps(const Planes& planes, const std::vector<Index>& channels, Index side) {
  const Index factor = divide_up(std::max(planes.height, planes.width), side);
  return packed_maps(planes, channels, {0, planes.height, divide_up(planes.height, factor)},
                     {0, planes.width, divide_up(planes.width, factor)});
}

// The `most` numbers below `count` with the highest scores, the best first. NaN is best, as it needs looking at.
std::vector<Index> best_by(Index count, Index most, FunctionRef<double(Index)> score) {
  std::vector<double> scores(count);
  for (Index i = 0; i < count; ++i) scores[i] = score(i);
  std::ranges::replace_if(scores, [](double value) { return std::isnan(value); }, HUGE_VAL);
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index channel) { return std::pair(-scores[channel], channel); });
  order.resize(std::min(count, most));
  return order;
}

std::vector<Index> telling_channels(const Planes& y, const Planes& dy, Index most) {
  return best_by(y.channels, most, [&](Index c) {
    return std::transform_reduce(y.plane(c).begin(), y.plane(c).end(), dy.plane(c).begin(), 0.0, std::plus(),
                                 [](double value, double gradient) { return std::abs(value * gradient); });
  });
}

// The windows in the middle of an axis that fit a close-up, and the input cells that they read.
struct AxisCloseUp {
  explicit AxisCloseUp(const AxisSweep& axis) {
    for (Index count = std::min(axis.output, kCloseUpSide); count > 0; --count) {
      output = {(axis.output - count) / 2, count, count};
      Index first = axis.input, end = 0;
      for (Index cell = output.first; cell < output.first + count; ++cell) {
        first = std::min(first, axis.cells(cell).first);
        end = std::max(end, axis.cells(cell).first + (axis.cells(cell).count - 1) * axis.dilation + 1);
      }
      if (axis.input <= kCloseUpSide) first = 0, end = axis.input;  // with the cells that no window reads
      input = {first, end - first, end - first};
      if (input.count <= kCloseUpSide) break;
    }
    json = {{"input", input.first},
            {"output", output.first},
            {"step", axis.dilation},
            {"whole", output.count == axis.output}};
    for (Index cell = output.first; cell < output.first + output.count; ++cell) {
      json["windows"].push_back({axis.cells(cell).first, axis.cells(cell).count});
    }
  }

  Crop input{}, output{};
  Json json;
};

// Null unless the layer pools, and while there is room.
Json close_up(const LayerSummary& row, const Context& context, const Planes& y, const Planes& dy, Index& room) {
  const auto* const maximum = dynamic_cast<const MaxPooling*>(row.layer);
  const auto* const average = dynamic_cast<const AveragePooling*>(row.layer);
  if (maximum == nullptr && average == nullptr) return {};
  const Planes x(to_tensor(context.record(row.position).input()));
  const Sweep sweep = maximum != nullptr ? maximum->sweep(x.values.shape()) : average->sweep(x.values.shape());
  const AxisCloseUp rows(sweep.rows), columns(sweep.columns);
  const std::vector<Index> channels = telling_channels(y, dy, kCloseUpChannels);
  const Index cells = rows.input.count * columns.input.count + 2 * rows.output.count * columns.output.count;
  if (2 * cells * std::ssize(channels) > room) return {};
  room -= 2 * cells * std::ssize(channels);

  // The layer's own dx. In the model, other branches may have added to it.
  Context alone({.training = false, .seed = 0});
  row.layer->forward(x.values, alone);
  const Planes dx(row.layer->backward(dy.values, alone));
  Json json = {{"channels", channels},
               {"rows", rows.json},
               {"columns", columns.json},
               {"planeWidth", x.width},
               {"x", packed_maps(x, channels, rows.input, columns.input)},
               {"dx", packed_maps(dx, channels, rows.input, columns.input)},
               {"y", packed_maps(y, channels, rows.output, columns.output)},
               {"dy", packed_maps(dy, channels, rows.output, columns.output)}};
  if (maximum == nullptr) return json;
  const Indices indices = maximum->indices(context, row.position);
  for (const Index c : channels) {
    for (Index h = rows.output.first; h < rows.output.first + rows.output.count; ++h) {
      const auto* const line = indices.data() + (c * y.height + h) * y.width + columns.output.first;
      for (const std::int64_t index : std::span(line, columns.output.count)) json["argmax"].push_back(index);
    }
  }
  return json;
}

// In the order in which outputs arise: a container comes after its layers. A Sequential adds nothing of its own.
std::vector<LayerSummary> explained_layers(const Layer& model, const Shape& batch) {
  std::vector<LayerSummary> rows, open;
  const auto close_from = [&](Index depth) {
    for (; !open.empty() && open.back().depth >= depth; open.pop_back()) {
      if (dynamic_cast<const Sequential*>(open.back().layer) == nullptr) rows.push_back(open.back());
    }
  };
  for (const LayerSummary& row : list_layers(model, batch)) {
    close_from(row.depth);
    open.push_back(row);
  }
  close_from(0);
  return rows;
}

// A layer without a name has no position of its own, and a user's container may run its layers in any way.
bool was_recorded(const LayerSummary& row, const Context& context) {
  try {
    context.activation_gradient(row.position);
    return context.record(row.position).belongs_to(*row.layer);
  } catch (const Error&) {
    return false;
  }
}

Json layer_list(const Layer& model, const Shape& batch, const Context& context) {
  const std::vector<LayerSummary> rows = explained_layers(model, batch);
  const Index share = kMapNumbers / (2 * std::max<Index>(std::ssize(rows), 1));  // of one layer's y, or its dy
  const Index side = std::clamp<Index>(std::lround(std::sqrt(share / 4)), 4, 56);
  Index room = kCloseUpNumbers;
  Json list = Json::array();
  for (const LayerSummary& row : rows) {
    Json& json = list.emplace_back(Json{{"position", row.position},
                                        {"name", row.layer->describe()},
                                        {"input", to_string(row.input.without_batch())},
                                        {"output", to_string(row.output.without_batch())}});
    if (!was_recorded(row, context)) continue;
    const Planes y(context.activation(row.position)), dy(context.activation_gradient(row.position));
    const Index cells = std::min(y.height, side) * std::min(y.width, side);
    const bool features = y.height * y.width == 1;
    std::vector<Index> channels =
        telling_channels(y, dy, std::clamp<Index>(share / cells, 1, features ? 128 : kMapChannels));
    std::ranges::sort(channels);
    json.update({{"channels", channels},
                 {"channelCount", y.channels},
                 {"y", shrunk_maps(y, channels, side)},
                 {"dy", shrunk_maps(dy, channels, side)},
                 {"pooling", close_up(row, context, y, dy, room)}});
  }
  return list;
}

// No '<' is left, so nothing in a name can end the script element that holds the data.
std::string page_with(const Json& data) {
  std::string text;
  for (const char c : data.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    c == '<' ? text += "\\u003c" : text += c;
  }
  std::string page(detail::kExplainPage);
  constexpr std::string_view kMarker = "@DATA@";
  return page.replace(page.find(kMarker), kMarker.size(), text);
}

}  // namespace

std::string explain(const Layer& model, const Input& sample, const ExplainOptions& options) {
  // A lone layer comes back from a file inside a Sequential, and without a name.
  if (dynamic_cast<const Sequential*>(&model) != nullptr && model.children().size() == 1 &&
      model.children()[0].name.empty()) {
    return explain(*model.children()[0].layer, sample, options);
  }
  const Shape batch = sample.view().shape().with_batch();
  if (model.traits().sample_rank == batch.rank() || sample.view().layout() != Layout::row_major) {
    fail("explain: expected one row-major sample with all its axes, got {}", sample.view().shape());
  }
  const Planes x(to_tensor(sample.view().reshaped(batch)));
  Context context({.training = false, .inspect = true, .seed = 0});
  const Planes y(model.forward(x.values, context));
  const auto cells = static_cast<double>(y.height * y.width);
  const auto mean = [&](Index c) { return std::accumulate(y.plane(c).begin(), y.plane(c).end(), 0.0) / cells; };
  std::vector<Index> best = best_by(y.channels, 5, mean);
  const Index target = options.target.value_or(best[0]);
  if (target < 0 || target >= y.channels)
    fail("explain: expected a class from 0 to {}, got {}", y.channels - 1, target);
  if (std::ranges::count(best, target) == 0) best.push_back(target);
  Tensor dy = filled(y.values.shape(), 0);
  std::fill_n(dy.data() + target * y.height * y.width, y.height * y.width, static_cast<float>(1 / cells));
  const Planes dx(model.backward(dy, context));

  std::vector<Index> colours(x.height * x.width == 1 ? std::min<Index>(x.channels, 128) : x.channels == 3 ? 3 : 1);
  std::iota(colours.begin(), colours.end(), 0);
  Json data = {{"title", options.title},
               {"shape", to_string(sample.view().shape())},
               {"x", shrunk_maps(x, colours, 128)},
               {"dx", shrunk_maps(dx, colours, 128)},
               {"layers", layer_list(model, batch, context)}};
  for (const Index c : best) {
    const std::string name = c < std::ssize(options.classes) ? options.classes[c] : fmt::format("output {}", c);
    data["outputs"].push_back({{"name", name}, {"value", mean(c)}, {"target", c == target}});
  }
  return page_with(data);
}

}  // namespace minicnn
