// Making a model for a dataset, and judging it on one.
#pragma once

#include <minicnn/framework/data/dataset.hpp>
#include <minicnn/models/model_file.hpp>

#include <string_view>

namespace minicnn {

/// "convnet" for images of 4 to 32 a side, which it learns soonest. Otherwise "resnet8", which cares less where in a
/// picture things are, and does not grow with its size.
std::string_view default_network(const Shape& image);

/// One of the ready-made networks for the data's shape and classes, behind a Normalize layer with its statistics.
ModelFile new_classifier(std::string_view network_name, const Dataset& data);

/// A trained model made ready to learn `data`, sharing its layers. A Softmax at the end is dropped. Unless the classes
/// are the same, the last Linear or Conv2D is replaced by a new one. If they only differ in order, the model's stays.
ModelFile adapt_classifier(const ModelFile& trained, const Dataset& data);

/// The same layers without a Softmax or LogSoftmax at the end.
Sequential logits_of(const Sequential& model);

struct ClassScore {
  Index samples = 0;    ///< that belong to the class
  Index predicted = 0;  ///< that the model put in it
  Index correct = 0;

  /// Each is 0 if there is nothing to divide by.
  double precision() const;
  double recall() const;
  double f1() const;
};

/// What a model made of each sample of a dataset.
struct Evaluation {
  std::vector<std::string> classes;
  std::vector<std::int64_t> labels;
  std::vector<std::int64_t> predictions;
  double loss = 0;  ///< the mean cross-entropy

  Index correct() const;
  double accuracy() const;
  std::vector<ClassScore> per_class() const;
};

/// The model must give logits (N, classes), in the order of data.classes().
Evaluation evaluate(const Layer& model, const Dataset& data);

/// Matches the data's classes to the model's by name. A model without names takes numbers as positions, and
/// other names in order.
Evaluation evaluate(const ModelFile& classifier, const Dataset& data);

}  // namespace minicnn
