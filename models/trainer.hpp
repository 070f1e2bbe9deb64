#pragma once

#include <minicnn/framework/training/cluster.hpp>
#include <minicnn/framework/training/optimizers.hpp>
#include <minicnn/models/classifier.hpp>

#include <cstdio>
#include <filesystem>
#include <functional>
#include <optional>

namespace minicnn {

struct Score {
  double loss = 0;
  double accuracy = 0;
};

struct EpochResult {
  Index epoch = 0;  ///< from 1
  Score train;      ///< averaged over the epoch's batches, as they were trained on
  std::optional<Score> validation;
  double learning_rate = 0;  ///< of the last step
  double seconds = 0;
};

struct StepResult {
  Index step = 0;   ///< taken so far
  Index steps = 0;  ///< in the whole run
  float loss = 0;
};

struct History {
  enum class Ending {
    finished,
    stopped_early,  ///< by `patience` or `after_epoch`
    interrupted,    ///< by `after_step`: the model is as that step left it, and the checkpoint can resume it
  };

  std::vector<EpochResult> epochs;
  Index best_epoch = 0;  ///< by validation accuracy, then loss; 0 without validation
  Ending ending = Ending::finished;
  Evaluation validation;  ///< of the model as it is returned; empty if interrupted
};

struct TrainOptions {
  NamedFields named_fields = {};
  std::optional<Index> epochs = {};      ///< by default, enough to see 300,000 samples, from 5 to 40
  std::optional<Index> batch_size = {};  ///< per rank; by default 64, and down to 16 for small datasets
  double learning_rate = 3e-3;           ///< the peak, with the default schedule
  double weight_decay = 0.05;
  /// Replaces AdamW, and so the two options above.
  std::function<std::unique_ptr<Optimizer>(const std::vector<Parameter>&)> optimizer = {};
  Schedule schedule = one_cycle();  ///< empty for a constant rate
  float label_smoothing = 0;
  std::vector<float> class_weights = {};
  float clip_norm = 0;  ///< a limit on the gradient's norm; 0 for none
  Augmentation augmentation = {};

  /// The share of each class to set aside when no validation data is given. By default 0.1, up to 3000 samples.
  std::optional<double> validation_share = {};
  Index patience = 0;      ///< stops after this many epochs that were not the best; 0 for never
  bool keep_best = true;   ///< ends with the weights of the best epoch instead of the last
  std::uint64_t seed = 0;  ///< of the split, the order, augmentation and dropout

  std::filesystem::path checkpoint = {};  ///< written after each epoch and on interruption; also a model file
  bool resume = false;                    ///< continues from the checkpoint, if there is one

  std::FILE* log = stdout;  ///< null for silence
  /// Each returns whether to go on.
  std::function<bool(const StepResult&)> after_step = {};
  std::function<bool(const EpochResult&)> after_epoch = {};

  /// To train data-parallel, every rank calls `fit` with the same data and options. All end with the same model.
  const Cluster* cluster = nullptr;
};

/// Trains a classifier, which gives logits (N, classes), by cross-entropy.
///
/// The same model, data and options give the same bits: at any thread count, and however often the run is interrupted
/// and resumed. A loss or weight that turns NaN or infinite is an error, and leaves the last checkpoint as it was.
class Trainer {
 public:
  explicit Trainer(TrainOptions options = {});

  /// The model's outputs are in the order of train.classes(). Without `validation`, some of `train` serves.
  History fit(const Layer& model, const Dataset& train, const Dataset* validation = nullptr) const;

  /// The same, matching the data's classes to the classifier's by name.
  History fit(const ModelFile& classifier, const Dataset& train, const Dataset* validation = nullptr) const;

 private:
  TrainOptions options_;
};

}  // namespace minicnn
