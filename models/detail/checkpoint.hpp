// All that a training run needs to continue, beside the model.
#pragma once

#include <minicnn/models/trainer.hpp>

#include <map>

namespace minicnn::detail {

struct TrainingState {
  std::unique_ptr<Optimizer> optimizer;  ///< its step count is the position in the run
  History history;
  std::vector<Tensor> best;  ///< the values of model.state() after the best epoch

  /// Sums over the epoch under way.
  struct Tally {
    double loss = 0;
    double correct = 0;
    double seconds = 0;
  } tally;
};

/// All that decides a run's result, by name. A checkpoint only resumes a run with the same.
using RunSettings = std::map<std::string, std::string>;

void save_checkpoint(const std::filesystem::path& path, const Layer& model, const ModelInfo& info,
                     const RunSettings& settings, const TrainingState& state);

/// Fills `model` and `state`, whose optimizer must exist. After an error, the model is unchanged.
void load_checkpoint(const std::filesystem::path& path, const Layer& model, const RunSettings& settings,
                     TrainingState& state);

}  // namespace minicnn::detail
