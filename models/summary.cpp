#include <minicnn/models/summary.hpp>

#include <fmt/format.h>

#include <array>

namespace minicnn {
namespace {

void list(const LayerSummary& parent, std::vector<LayerSummary>& rows) {
  rows.push_back(parent);
  for (Index i = 0; i < std::ssize(parent.layer->children()); ++i) {
    const auto& [name, child] = parent.layer->children()[i];
    const Shape input = parent.layer->child_input_shape(i, parent.input);
    const std::string position = parent.position + (parent.position.empty() || name.empty() ? "" : ".") + name;
    list({&*child, position, parent.depth + 1, input, child->output_shape(input)}, rows);
  }
}

Index count_weights(const Layer& layer, bool trainable_only = false) {
  Index count = 0;
  for (const Parameter& weight : layer.parameters()) {
    if (!trainable_only || weight.trainable()) count += weight.shape().elements();
  }
  return count;
}

std::string grouped(Index number) {
  std::string text = std::to_string(number);
  for (Index at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, 1, ',');
  return text;
}

}  // namespace

std::vector<LayerSummary> list_layers(const Layer& model, const Shape& input) {
  const Shape batch = input.rank() > 0 && model.traits().sample_rank == input.rank() ? input.with_batch() : input;
  std::vector<LayerSummary> rows;
  list({&model, "", 0, batch, model.output_shape(batch)}, rows);
  return rows;
}

std::string summary(const Layer& model, const Shape& input) {
  using Row = std::array<std::string, 5>;
  std::vector<Row> rows = {{"position", "layer", "output", "parameters", "multiplications"}};
  Index multiplications = 0;
  for (const LayerSummary& each : list_layers(model, input)) {
    const Index own = each.layer->multiplications(each.input);
    multiplications += own;
    const bool leaf = each.layer->children().empty();
    if (each.depth == 0 && !leaf) continue;
    rows.push_back({each.position, std::string(2 * std::max<Index>(each.depth - 1, 0), ' ') + each.layer->describe(),
                    to_string(each.output), leaf ? grouped(count_weights(*each.layer)) : "", leaf ? grouped(own) : ""});
  }
  const Index weights = count_weights(model);
  const Index frozen = weights - count_weights(model, true);
  rows.push_back({"", frozen == 0 ? "total" : "total, of which " + grouped(frozen) + " frozen",
                  to_string(model.output_shape(input)), grouped(weights), grouped(multiplications)});

  std::array<std::size_t, 5> widths{};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const Row& row : rows) {
    table += fmt::format("{:<{}}  {:<{}}  {:<{}}  {:>{}}  {:>{}}", row[0], widths[0], row[1], widths[1], row[2],
                         widths[2], row[3], widths[3], row[4], widths[4]);
    table.resize(table.find_last_not_of(' ') + 1);
    table += '\n';
  }
  return table;
}

}  // namespace minicnn
