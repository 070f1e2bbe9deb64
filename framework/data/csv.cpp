// Tables of a label and numbers, as programs and spreadsheets save them.
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/data/detail/naming.hpp>
#include <minicnn/framework/data/detail/samples.hpp>
#include <minicnn/framework/data/detail/unzipper.hpp>
#include <minicnn/framework/data/formats.hpp>

#include <charconv>
#include <cmath>
#include <cstring>
#include <numeric>
#include <optional>
#include <unordered_map>

namespace minicnn {
namespace {

using Cells = std::vector<std::string_view>;

struct TextLine {
  Index number;
  std::string_view text;
};

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && (text.front() == ' ' || text.front() == '\t')) text.remove_prefix(1);
  while (!text.empty() && (text.back() == ' ' || text.back() == '\t')) text.remove_suffix(1);
  return text;
}

// The lines that hold more than spaces and separators.
std::vector<TextLine> filled_lines(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) fail("expected text in UTF-8, got UTF-16 or a binary file");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (text.ends_with('\x1A')) text.remove_suffix(1);  // DOS's end of file
  const char ending = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  std::vector<TextLine> lines;
  for (Index number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find(ending));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    while (line.ends_with('\r')) line.remove_suffix(1);
    if (line.find_first_not_of(" \t,;|\"") != std::string_view::npos) lines.push_back({number, line});
  }
  return lines;
}

// Cells lose their outer quotes and spaces, and empty ones at the end are dropped.
void split_cells(std::string_view line, char separator, Cells& cells) {
  cells.clear();
  const char* const end = line.data() + line.size();
  for (const char* at = line.data(); at != end; at += at != end ? 1 : 0) {
    while (at != end && *at == ' ') ++at;
    const char* const first = at;
    const bool has_quotes = at != end && *at == '"';
    for (bool inside = false; at != end && (inside || *at != separator); ++at) inside ^= has_quotes && *at == '"';
    const std::string_view cell = trimmed({first, at});
    cells.push_back(has_quotes && cell.size() > 1 && cell.back() == '"' ? trimmed(cell.substr(1, cell.size() - 2))
                                                                        : cell);
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
}

// The first separator that cuts a typical row into about as many cells as any does: decimal commas and spaces
// after commas cut it too, but come later.
char find_separator(std::string_view row) {
  constexpr std::string_view kSeparators = ";\t|, ";
  std::array<std::size_t, kSeparators.size()> counts{};
  Cells cells;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    split_cells(row, kSeparators[i], cells);
    counts[i] = cells.size();
  }
  const std::size_t most = std::ranges::max(counts);
  const auto enough = [&](std::size_t count) { return count == most || (count > 1 && 2 * count > most); };
  return kSeparators[std::ranges::find_if(counts, enough) - counts.begin()];
}

std::optional<double> cell_number(std::string_view cell) {
  if (cell.starts_with('+')) cell.remove_prefix(1);
  const auto parse = [](std::string_view text, auto& value) {
    const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc() && stop == text.data() + text.size();
  };
  if (int whole = 0; parse(cell, whole)) return whole;
  double value = 0;
  if (!parse(cell, value)) {
    std::string with_point(cell);
    std::ranges::replace(with_point, ',', '.');
    if (!parse(with_point, value)) return {};
  }
  return std::abs(value) <= std::numeric_limits<float>::max() ? std::optional(value) : std::nullopt;
}

// A number is the same label however it is spelt: 5, 5.0 or 5.0e+00.
std::string label_in(std::string_view cell) {
  if (cell.empty()) fail("expected a label, got an empty cell");
  if (const auto number = cell_number(cell); number && std::abs(*number) < 0x1p53) {
    if (*number != std::floor(*number)) fail("expected a name or a whole number as the label, got {}", cell);
    return std::to_string(static_cast<std::int64_t>(*number));
  }
  std::string label;
  for (std::size_t i = 0; i < cell.size(); i += cell.substr(i).starts_with("\"\"") ? 2 : 1) label += cell[i];
  return label;
}

bool column_is(std::string_view cell, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, detail::lower_case(trimmed(cell.substr(cell.starts_with('#') ? 1 : 0)))) > 0;
}

bool names_label(std::string_view cell) {
  return column_is(cell, {"label", "labels", "class", "target", "category", "digit"});
}

// Mostly text; or columns that pandas numbered, past any pixel's value or beside an unnamed or named one.
bool is_header(const Cells& cells) {
  const Index count = std::ssize(cells);
  Index texts = 0, in_sequence = 0;
  for (Index i = 0; i < count; ++i) {
    const auto number = cell_number(cells[i]);
    texts += number ? 0 : 1;
    in_sequence += i > 0 && number && cell_number(cells[i - 1]) == *number - 1 ? 1 : 0;
  }
  const bool numbered = in_sequence >= count - 3 && (count > 257 || cells.front().empty());
  return 2 * texts > count || numbered || names_label(cells.front()) || names_label(cells.back());
}

struct CsvColumns {
  Index count = 0;
  Index label = 0;
  std::vector<Index> numbers;
};

// The label comes first and the numbers follow in order, unless a header says otherwise.
CsvColumns find_columns(const Cells& cells, bool are_header) {
  CsvColumns columns{std::ssize(cells), 0, std::vector<Index>(cells.size())};
  std::vector<Index>& numbers = columns.numbers;
  std::iota(numbers.begin(), numbers.end(), 0);
  if (are_header) {
    if (column_is(cells.front(), {"", "id", "index", "unnamed: 0"})) std::erase(numbers, 0);  // the rows' own numbers
    const auto stem = [&](Index c) { return cells[c].substr(0, cells[c].find_last_not_of("0123456789") + 1); };
    std::vector<Index> series, others;
    for (const Index c : numbers) (stem(c) != cells[c] ? series : others).push_back(c);
    // One series such as pixel0, pixel1 ... is the image, in the order of its numbers, whatever stands beside it.
    const bool one_series = series.size() > others.size() && !others.empty() &&
                            std::ranges::all_of(series, [&](Index c) { return stem(c) == stem(series[0]); });
    columns.label = std::ranges::find_if(cells, names_label) - cells.begin();
    if (columns.label == columns.count && column_is(cells.back(), {"y"})) --columns.label;
    if (columns.label == columns.count) {
      if (one_series && others.size() > 1)
        fail("expected a column named 'label', got '{}' and '{}'", cells[others[0]], cells[others[1]]);
      columns.label = one_series ? others[0] : numbers[0];
    }
    if (one_series) {
      numbers = series;
      std::ranges::sort(numbers, {}, [&](Index c) { return std::tuple(cells[c].size(), cells[c], c); });
    }
  }
  std::erase(numbers, columns.label);
  return columns;
}

// Gives the label, and writes the numbers as floats.
std::string parse_row(const Cells& cells, const CsvColumns& columns, std::uint8_t* to) {
  if (std::ssize(cells) != columns.count) fail("expected {} cells, got {}", columns.count, cells.size());
  for (const Index column : columns.numbers) {
    const auto number = cell_number(cells[column]);
    if (!number) fail("expected a number in column {}, got '{}'", column + 1, cells[column].substr(0, 40));
    const auto value = static_cast<float>(*number);
    std::memcpy(to, &value, sizeof value);
    to += sizeof value;
  }
  return label_in(cells[columns.label]);
}

// Refuses what would silently become a class of its own. Single letters may differ in case, as in EMNIST.
void check_labels(const std::vector<std::string>& labels, std::span<const TextLine> rows) {
  if (column_is(labels.back(), {"total", "totals", "grand total", "sum", "mean", "average"}) &&
      std::ranges::count(labels, labels.back()) == 1) {
    fail("line {}: expected a sample, got a row '{}': remove it", rows.back().number, labels.back());
  }
  std::unordered_map<std::string, std::string_view> spellings;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    const std::string_view first = spellings.try_emplace(detail::lower_case(labels[i]), labels[i]).first->second;
    if (first == labels[i] || first.size() == 1) continue;
    fail("line {}: expected one spelling of each class, got '{}' after '{}'", rows[i].number, labels[i], first);
  }
}

LabelledArray parse_table(std::string_view text) {
  const std::vector<TextLine> lines = filled_lines(text);
  if (lines.empty()) fail("expected rows of a label and numbers, got an empty file");
  const std::string_view typical = lines[lines.size() * 3 / 4].text;
  const char separator = find_separator(typical);
  Cells cells;
  split_cells(typical, separator, cells);
  const std::size_t typical_count = cells.size();

  // Titles and notes may stand above the table: short lines that do not begin as a sample does.
  std::span<const TextLine> rows = lines;
  for (;; rows = rows.subspan(1)) {
    split_cells(rows.front().text, separator, cells);
    const auto is_number = [&](std::size_t column) { return column < cells.size() && cell_number(cells[column]); };
    if (cells.size() >= typical_count || is_number(0) || (is_number(1) && is_number(2))) break;
  }
  const bool has_header = cells.size() > 1 && is_header(cells);
  const CsvColumns columns = find_columns(cells, has_header);
  rows = rows.subspan(has_header ? 1 : 0);
  const Index width = std::ssize(columns.numbers);
  if (rows.empty() || width == 0) fail("expected rows of a label and numbers, got none");

  // The text has room for no more whole rows than this, so a short one is met before memory is set aside for the rest.
  const Index count = std::min(std::ssize(rows), std::ssize(text) / columns.count + 1);
  LabelledArray table{{ElementType::float32, {count, width}}, std::vector<std::string>(count)};
  table.samples.bytes.resize(table.samples.byte_count());
  parallel_for(count, 16 * width, [&](Index begin, Index end) {
    Cells row;
    for (Index i = begin; i < end; ++i) {
      split_cells(rows[i].text, separator, row);
      table.labels[i] = detail::naming(fmt::format("line {}", rows[i].number), [&] {
        return parse_row(row, columns, &table.samples.bytes[i * width * sizeof(float)]);
      });
    }
  });
  check_labels(table.labels, rows);
  return table;
}

}  // namespace

LabelledArray read_csv(const std::filesystem::path& path) {
  return detail::naming(path.string(), [&] { return parse_table(detail::Unzipper(path).rest<std::string>()); });
}

std::vector<std::string> read_class_names(const std::filesystem::path& path) {
  return detail::naming(path.string(), [&] {
    const auto text = detail::Unzipper(path).rest<std::string>();
    std::vector<std::string> names;
    for (const TextLine& line : filled_lines(text)) names.emplace_back(trimmed(line.text));
    return names;
  });
}

}  // namespace minicnn
