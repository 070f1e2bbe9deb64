// Results as the text of CSV and SVG files, for write_file. Class names stay text in each: never markup or a formula.
#pragma once

#include <minicnn/models/trainer.hpp>

#include <string>

namespace minicnn {

/// A row per epoch.
std::string history_csv(const History& history);

/// A row per class: its samples, precision, recall and F1.
std::string classes_csv(const Evaluation& evaluation);

/// Loss and accuracy by epoch, for training and validation.
std::string curves_svg(const History& history);

/// A row per true class and a column per predicted one, shaded by the share of the row.
std::string confusion_svg(const Evaluation& evaluation);

}  // namespace minicnn
