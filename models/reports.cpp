#include <minicnn/models/reports.hpp>

#include <fmt/format.h>

#include <cmath>
#include <map>

namespace minicnn {
namespace {

constexpr std::string_view kTrainColour = "#1f6fb4";
constexpr std::string_view kValidationColour = "#d9640a";

// Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first.
std::string csv_cell(std::string_view text) {
  const bool is_number = text.find_first_not_of("0123456789", text.starts_with('-') ? 1 : 0) == std::string_view::npos;
  std::string cell = !is_number && text.find_first_of("=+-@\t\r") == text.find_first_not_of(' ') ? "\"'" : "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

std::string xml_text(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (std::string_view("<>&\"'").find(letter) != std::string_view::npos) {
      escaped += fmt::format("&#{};", int{letter});
    } else {
      escaped += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;  // XML forbids control characters
    }
  }
  return escaped;
}

// Cuts UTF-8 text to at most `most` letters, and gives how many are left.
Index shorten(std::string& text, Index most) {
  Index letters = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if ((text[i] & 0xC0) == 0x80 || ++letters < most) continue;
    text.replace(i, std::string::npos, "…");
    break;
  }
  return letters;
}

class Drawing {
 public:
  Drawing(double width, double height) {
    add(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
        R"(font-family="sans-serif" font-size="12"><rect width="{0}" height="{1}" fill="white"/>)",
        width, height);
  }

  template <class... Args>
  void add(fmt::format_string<Args...> element, Args&&... args) {
    svg_ += fmt::format(element, std::forward<Args>(args)...) + '\n';
  }

  /// `y` is the middle of the line, and `anchor` is start, middle or end.
  void text(double x, double y, std::string_view anchor, std::string_view words, std::string_view style = "",
            int degrees = 0) {
    add(R"svg(<text transform="translate({:.1f} {:.1f}) rotate({})" y="4" text-anchor="{}" {}>{}</text>)svg", x, y,
        degrees, anchor, style, xml_text(words));
  }

  std::string finish() const { return svg_ + "</svg>\n"; }

 private:
  std::string svg_;
};

// 1, 2 or 5 times a power of ten, to cut `range` into at most six parts.
double tick_step(double range) {
  const double power = std::pow(10, std::floor(std::log10(range / 6)));
  for (const double factor : {1, 2, 5}) {
    if (range <= 6 * factor * power) return factor * power;
  }
  return 10 * power;
}

void draw_curves(Drawing& drawing, double left, std::string_view title, const History& history,
                 double Score::* figure) {
  constexpr double kTop = 44, kWidth = 340, kHeight = 240;
  std::array<std::vector<double>, 2> curves;
  double low = history.epochs.empty() ? 0 : history.epochs[0].train.*figure, high = low;
  for (const EpochResult& epoch : history.epochs) {
    curves[0].push_back(epoch.train.*figure);
    if (epoch.validation) curves[1].push_back(*epoch.validation.*figure);
  }
  for (const auto& curve : curves) {
    for (const double value : curve) std::tie(low, high) = std::minmax({low, high, value});
  }
  const double step = tick_step(std::max({high - low, 1e-3 * high, 1e-3}));
  const double top = std::max(std::ceil(high / step), 1.0), bottom = std::min(std::floor(low / step), top - 1);
  const Index epochs = std::ssize(history.epochs);
  const auto x = [&](Index epoch) {
    return left + kWidth * (static_cast<double>(epoch) - 0.5) / static_cast<double>(epochs);
  };
  const auto y = [&](double value) { return kTop + kHeight * (top - value / step) / (top - bottom); };

  drawing.text(left, 20, "start", title, R"(font-size="15" font-weight="bold")");
  for (int tick = 0; tick <= top - bottom; ++tick) {
    const double value = (bottom + tick) * step;
    drawing.add(R"(<path d="M{} {:.1f}h{}" stroke="#ddd"/>)", left, y(value), kWidth);
    drawing.text(left - 8, y(value), "end", fmt::format("{:g}", value));
  }
  const auto every = static_cast<Index>(tick_step(std::max(static_cast<double>(epochs) / 2, 6.0)));
  for (Index epoch = every; epoch <= epochs; epoch += every) {
    drawing.text(x(epoch), kTop + kHeight + 16, "middle", std::to_string(epoch));
  }
  drawing.text(left + kWidth / 2, kTop + kHeight + 36, "middle", "epoch");
  for (const int part : {0, 1}) {
    if (curves[part].empty()) continue;
    const std::string_view colour = part == 0 ? kTrainColour : kValidationColour;
    std::string points;
    for (Index epoch = 0; const double value : curves[part]) {
      points += fmt::format("{:.1f},{:.1f} ", x(++epoch), y(value));
      const double radius = part == 1 && epoch == history.best_epoch ? 5.5 : 2.5;
      drawing.add(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}"/>)", x(epoch), y(value), radius, colour);
    }
    drawing.add(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="2"/>)", points, colour);
    const std::string legend = part == 0 ? "training" : fmt::format("validation (best: {})", history.best_epoch);
    drawing.text(left + 140 + 70 * part, 20, "start", legend, fmt::format(R"(fill="{}")", colour));
  }
}

}  // namespace

std::string history_csv(const History& history) {
  std::string text = "epoch,loss,accuracy,validation_loss,validation_accuracy,learning_rate,seconds\n";
  for (const auto& [epoch, train, validation, learning_rate, seconds] : history.epochs) {
    text += fmt::format("{},{:.6f},{:.6f},{},{:.6g},{:.3f}\n", epoch, train.loss, train.accuracy,
                        validation ? fmt::format("{:.6f},{:.6f}", validation->loss, validation->accuracy) : ",",
                        learning_rate, seconds);
  }
  return text;
}

std::string classes_csv(const Evaluation& evaluation) {
  std::string text = "class,samples,precision,recall,f1\n";
  for (Index i = 0; const ClassScore& score : evaluation.per_class()) {
    text += fmt::format("{},{},{:.6f},{:.6f},{:.6f}\n", csv_cell(evaluation.classes[i++]), score.samples,
                        score.precision(), score.recall(), score.f1());
  }
  return text;
}

std::string curves_svg(const History& history) {
  Drawing drawing(860, 336);
  draw_curves(drawing, 64, "Loss", history, &Score::loss);
  draw_curves(drawing, 490, "Accuracy", history, &Score::accuracy);
  return drawing.finish();
}

std::string confusion_svg(const Evaluation& evaluation) {
  const std::vector<ClassScore> scores = evaluation.per_class();
  std::map<std::pair<Index, Index>, Index> counts;
  for (std::size_t i = 0; i < evaluation.labels.size(); ++i)
    ++counts[{evaluation.labels[i], evaluation.predictions[i]}];
  std::vector<std::string> names = evaluation.classes;
  Index longest = 0;
  for (std::string& name : names) longest = std::max(longest, shorten(name, 28));

  const bool shows_counts = names.size() <= 30;
  const double cell = names.size() <= 4 ? 72 : shows_counts ? 42 : 14;
  const double side = cell * static_cast<double>(names.size()), margin = 44 + 7.5 * static_cast<double>(longest);
  constexpr double kTop = 44;
  const auto along = [&](Index position) { return cell * static_cast<double>(position); };
  Drawing drawing(margin + std::max(side + 20, 280.0), kTop + side + margin);
  drawing.text(margin, 20, "start",
               fmt::format("Accuracy {:.4f} on {} samples", evaluation.accuracy(), evaluation.labels.size()),
               R"(font-size="15" font-weight="bold")");
  drawing.text(16, kTop + side / 2, "middle", "true class", R"(fill="#666")", -90);
  drawing.text(margin + side / 2, kTop + side + margin - 16, "middle", "predicted class", R"(fill="#666")");
  for (Index i = 0; i < std::ssize(names); ++i) {
    drawing.text(margin - 8, kTop + along(i) + cell / 2, "end", names[i]);
    drawing.text(margin + along(i) + cell / 2, kTop + side + 12, longest > 3 || !shows_counts ? "end" : "middle",
                 names[i], "", longest > 3 || !shows_counts ? -90 : 0);
  }
  for (const auto& [place, count] : counts) {
    const auto [label, prediction] = place;
    // The root lets small shares show.
    const double shade = std::sqrt(static_cast<double>(count) / static_cast<double>(scores[label].samples));
    const double x = margin + along(prediction), y = kTop + along(label);
    drawing.add(R"(<rect x="{0}" y="{1}" width="{2}" height="{2}" fill="{3}" fill-opacity="{4:.3f}">)"
                "<title>{5} as {6}: {7}</title></rect>",
                x, y, cell, kTrainColour, shade, xml_text(evaluation.classes[label]),
                xml_text(evaluation.classes[prediction]), count);
    if (!shows_counts) continue;
    drawing.text(x + cell / 2, y + cell / 2, "middle", std::to_string(count), shade > 0.75 ? R"(fill="white")" : "");
  }
  drawing.add(R"(<rect x="{0}" y="{1}" width="{2}" height="{2}" fill="none" stroke="#999"/>)", margin, kTop, side);
  return drawing.finish();
}

}  // namespace minicnn
