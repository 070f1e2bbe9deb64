#include <minicnn/models/detail/checkpoint.hpp>

#include <minicnn/framework/data/detail/naming.hpp>

#include <locale>
#include <sstream>

namespace minicnn::detail {
namespace {

// Numbers in the shortest form that reads back to the same bits: a line for the run, and one for each epoch.
std::string progress_text(const TrainingState& state) {
  const History& history = state.history;
  std::string text =
      fmt::format("{} {} {} {} {}\n", history.best_epoch, int{history.ending == History::Ending::stopped_early},
                  state.tally.loss, state.tally.correct, state.tally.seconds);
  for (const EpochResult& epoch : history.epochs) {
    const Score validation = epoch.validation.value_or(Score{0, -1});
    text += fmt::format("{} {} {} {} {} {}\n", epoch.train.loss, epoch.train.accuracy, validation.loss,
                        validation.accuracy, epoch.learning_rate, epoch.seconds);
  }
  return text;
}

void parse_progress(const std::string& text, TrainingState& state) {
  std::istringstream in(text);
  in.imbue(std::locale::classic());
  History& history = state.history;
  bool stopped = false;
  const bool began{in >> history.best_epoch >> stopped >> state.tally.loss >> state.tally.correct >>
                   state.tally.seconds};
  history.ending = stopped ? History::Ending::stopped_early : History::Ending::finished;
  EpochResult epoch;
  for (Score validation; in >> epoch.train.loss >> epoch.train.accuracy >> validation.loss >> validation.accuracy >>
                         epoch.learning_rate >> epoch.seconds;) {
    ++epoch.epoch;
    epoch.validation = validation.accuracy >= 0 ? std::optional(validation) : std::nullopt;
    history.epochs.push_back(epoch);
  }
  const Index best = history.best_epoch;
  if (!began || !in.eof() || best < 0 || best > epoch.epoch || (best > 0 && !history.epochs[best - 1].validation)) {
    fail("the record of the run's progress is damaged");
  }
}

template <class Entries>
const auto& checkpoint_entry(const Entries& entries, const std::string& name) {
  const auto found = entries.find(name);
  if (found == entries.end()) fail("expected a checkpoint of this run, got a file without '{}'", name);
  return found->second;
}

}  // namespace

void save_checkpoint(const std::filesystem::path& path, const Layer& model, const ModelInfo& info,
                     const RunSettings& settings, const TrainingState& state) {
  Extras extras{.text = settings};
  extras.text["progress"] = progress_text(state);
  for (const auto& [name, memory] : state.optimizer->state()) extras.tensors["optimizer." + name] = memory.value();
  for (std::size_t i = 0; i < state.best.size(); ++i) extras.tensors[fmt::format("best.{}", i)] = state.best[i];
  save(model, path, info, extras);
}

void load_checkpoint(const std::filesystem::path& path, const Layer& model, const RunSettings& settings,
                     TrainingState& state) {
  const std::unique_ptr<Layer> loaded = model.clone();
  const Extras extras = load_weights(*loaded, path);
  const std::vector<NamedParameter> from = loaded->state(), to = model.state();
  naming(path.string(), [&] {
    std::vector<std::string> changes;
    for (const auto& [name, now] : settings) {
      const std::string& before = checkpoint_entry(extras.text, name);
      if (before != now) changes.push_back(fmt::format("{}: {} then, {} now", name, before, now));
    }
    refuse_all("expected the data and settings that the run began with, got others:", changes);
    parse_progress(checkpoint_entry(extras.text, "progress"), state);
    for (const auto& [name, memory] : state.optimizer->state()) {
      memory.set(checkpoint_entry(extras.tensors, "optimizer." + name));
    }
    for (std::size_t i = 0; state.history.best_epoch > 0 && i < to.size(); ++i) {
      state.best.push_back(checkpoint_entry(extras.tensors, fmt::format("best.{}", i)));
      expect_same_shape(to[i].parameter.shape(), state.best.back().shape());
    }
  });
  for (std::size_t i = 0; i < to.size(); ++i) to[i].parameter.set(from[i].parameter.value());
}

}  // namespace minicnn::detail
