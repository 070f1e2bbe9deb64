#include <minicnn/models/trainer.hpp>

#include <minicnn/framework/data/detail/naming.hpp>
#include <minicnn/framework/data/files.hpp>
#include <minicnn/framework/kernels/updates.hpp>
#include <minicnn/framework/training/losses.hpp>
#include <minicnn/framework/training/progress_bar.hpp>
#include <minicnn/models/detail/architecture.hpp>
#include <minicnn/models/detail/checkpoint.hpp>
#include <minicnn/models/detail/ranks.hpp>

#include <fmt/ranges.h>

#include <bit>
#include <cmath>

namespace minicnn {
namespace {

// Every random choice is a function of the seed, its purpose and the position in the run, so there is no state to save.
enum class Chance { split, order, augmentation, dropout };

std::uint64_t seed_for(std::uint64_t seed, Chance purpose, Index position = 0) {
  return Random(Random(seed, static_cast<std::uint64_t>(purpose)).next(), position).next();
}

// Tells datasets apart, by all their labels and some of their samples.
std::string data_digest(const Dataset& data) {
  std::uint64_t digest = 0;
  Tensor sample = uninitialized(data.sample_shape());
  for (Index i = 0; i < data.size(); ++i) {
    digest = Random(digest, data.label(i)).next();
    if (i % divide_up(data.size(), 16) != 0) continue;
    data.read(i, sample);
    for (const float value : ConstView(sample)) digest = Random(digest, std::bit_cast<std::uint32_t>(value)).next();
  }
  return fmt::format("{} samples {} with digest {:016x}", data.size(), data.sample_shape(), digest);
}

class TrainingRun {
 public:
  TrainingRun(const TrainOptions& options, const Layer& model, const Dataset& train, const Dataset& validation)
      : options_(options),
        model_(model),
        train_(train),
        validation_(validation),
        info_{train.sample_shape(), train.classes()},
        ranks_(options.cluster, model),
        log_(ranks_.rank() == 0 ? options.log : nullptr),
        loss_options_{.class_weights = options.class_weights, .label_smoothing = options.label_smoothing} {
    plan();
    state_.optimizer = options.optimizer ? options.optimizer(model.parameters())
                                         : std::make_unique<AdamW>(model.parameters(),
                                                                   AdamOptions{.learning_rate = options.learning_rate,
                                                                               .weight_decay = options.weight_decay});
    if (!state_.optimizer) fail("Trainer: expected an optimizer, got a null pointer");
    state_.optimizer->follow(options.schedule, epochs_, steps_per_epoch_);
    settings_ = settings();
  }

  History run() {
    start();
    History& history = state_.history;
    while (std::ssize(history.epochs) < epochs_ && history.ending == History::Ending::finished) {
      run_epoch();
      write_checkpoint();
    }
    if (history.ending == History::Ending::interrupted) return history;
    if (options_.keep_best && history.best_epoch > 0) {
      for (Index i = 0; const auto& [name, parameter] : model_.state()) parameter.set(state_.best[i++]);
    }
    history.validation = evaluate(model_, validation_);
    return history;
  }

 private:
  void plan() {
    const Index samples = train_.size(), classes = std::ssize(info_.classes);
    if (samples < ranks_.size()) fail("Trainer: expected at least {} training samples, got {}", ranks_.size(), samples);
    if (classes < 2) fail("Trainer: expected at least 2 classes, got {}", classes);
    if (const Shape output = model_.output_shape(info_.input.with_batch()); output != Shape{1, classes}) {
      fail("Trainer: expected a model that gives (1, {}) for one sample, a logit per class, got {}", classes, output);
    }
    if (std::ranges::all_of(model_.parameters(), &Parameter::frozen)) fail("Trainer: the model has no weight to train");
    epochs_ = options_.epochs.value_or(std::clamp<Index>(divide_up(300'000, samples), 5, 40));
    const Index batch = options_.batch_size.value_or(samples >= 4000 ? 64 : samples >= 1000 ? 32 : 16);
    joint_batch_ = std::min(std::min(batch, samples) * ranks_.size(), samples);
    // A small remainder joins the last batch: alone, it would give a noisy step and poor batch statistics.
    const bool own_batch = samples % joint_batch_ >= std::max(joint_batch_ / 2, 2 * ranks_.size());
    steps_per_epoch_ = samples / joint_batch_ + (own_batch ? 1 : 0);
  }

  detail::RunSettings settings() const {
    std::string paces = options_.schedule ? "" : "none";
    for (Index third = 0; options_.schedule && third < 3; ++third) {
      const Index steps = epochs_ * steps_per_epoch_;
      paces += fmt::format("{:.6g} ", options_.schedule({steps * third / 3, steps, steps_per_epoch_}).rate_factor);
    }
    return {{"training data", data_digest(train_)},
            {"validation data", data_digest(validation_)},
            {"epochs", std::to_string(epochs_)},
            {"batch size", fmt::format("{} over {} ranks", joint_batch_, ranks_.size())},
            {"first learning rate", fmt::format("{:.6g}", state_.optimizer->learning_rate())},
            {"schedule", paces},
            {"weight decay", fmt::to_string(options_.weight_decay)},
            {"label smoothing", fmt::to_string(options_.label_smoothing)},
            {"class weights", fmt::format("[{}]", fmt::join(options_.class_weights, " "))},
            {"gradient clipping", fmt::to_string(options_.clip_norm)},
            {"flip", fmt::to_string(options_.augmentation.flip)},
            {"crop", std::to_string(options_.augmentation.crop)},
            {"patience", std::to_string(options_.patience)},
            {"seed", std::to_string(options_.seed)}};
  }

  // Resumes if asked, and finds out now what would fail only after an epoch.
  void start() {
    const std::filesystem::path& path = options_.checkpoint;
    std::error_code ignored;
    const bool found = std::filesystem::is_regular_file(path, ignored);
    if (!path.empty() && ranks_.rank() == 0) {
      const AtomicFile writable(path);
      detail::architecture_text(model_);
      detail::info_text(info_);
    }
    if (options_.resume && found) detail::load_checkpoint(path, model_, settings_, state_);
    holds_other_run_ = found && !options_.resume;

    const Index steps = state_.optimizer->steps();
    const Index into_epoch = steps - std::ssize(state_.history.epochs) * steps_per_epoch_;
    if (into_epoch < 0 || into_epoch >= steps_per_epoch_) fail("{}: its step count is damaged", path.string());
    std::uint64_t digest = steps;
    for (const auto& [name, value] : settings_) {
      for (const char letter : value) digest = Random(digest, static_cast<unsigned char>(letter)).next();
    }
    if (!ranks_.agree(digest)) fail("Trainer: expected the same data, options and checkpoint on every rank");
    if (steps == 0) ranks_.copy_first_model();

    if (log_ == nullptr) return;
    fmt::print(log_, "training on {} samples {} of {} classes, validating on {}: {} epochs in batches of {}\n",
               train_.size(), info_.input, info_.classes.size(), validation_.size(), epochs_, joint_batch_);
    if (options_.resume && found) fmt::print(log_, "resuming after step {} of {}\n", steps, epochs_ * steps_per_epoch_);
    if (options_.resume && !found) fmt::print(log_, "there is no {} to resume, so this is a new run\n", path.string());
    std::fflush(log_);
  }

  void run_epoch() {
    const Index epoch = std::ssize(state_.history.epochs), samples = train_.size();
    const std::vector<Index> order = shuffled(samples, seed_for(options_.seed, Chance::order, epoch));
    const auto batch_start = [&](Index step) { return step < steps_per_epoch_ ? step * joint_batch_ : samples; };
    Index step = state_.optimizer->steps() - epoch * steps_per_epoch_;
    ProgressBar bar(log_, fmt::format("epoch {}/{}", epoch + 1, epochs_), samples, batch_start(step),
                    (epochs_ - epoch - 1) * samples);
    auto& tally = state_.tally;
    double rate = 0;
    for (bool go_on = !stop_asked_; step < steps_per_epoch_; ++step) {
      if (!go_on) {
        tally.seconds += bar.seconds();
        state_.history.ending = History::Ending::interrupted;
        return bar.finish(fmt::format("interrupted after {} of {} steps", step, steps_per_epoch_));
      }
      rate = state_.optimizer->learning_rate();
      take_step({order.begin() + batch_start(step), order.begin() + batch_start(step + 1)}, epoch);
      bar.update(batch_start(step + 1), tally.loss / static_cast<double>(batch_start(step + 1)));
      go_on = !stop_asked_;
    }

    const auto count = static_cast<double>(samples);
    const double per_second = count / (tally.seconds + bar.seconds());
    const std::optional<Score> validation = validate();
    const EpochResult result{
        epoch + 1, {tally.loss / count, tally.correct / count}, validation, rate, tally.seconds + bar.seconds()};
    bar.finish(fmt::format("loss {:.4f}  accuracy {:.4f}{}  {:.0f} samples/s", result.train.loss, result.train.accuracy,
                           validation ? fmt::format("  validation {:.4f}", validation->accuracy) : "", per_second));
    tally = {};
    conclude(result);
  }

  // `joint` is the batch of all ranks together.
  void take_step(std::span<const Index> joint, Index epoch) {
    Optimizer& optimizer = *state_.optimizer;
    const auto [begin, end] = ranks_.share(std::ssize(joint));
    const std::span<const Index> own = joint.subspan(begin, end - begin);
    batch_.load(train_, own, options_.augmentation, seed_for(options_.seed, Chance::augmentation, epoch));
    context_.reseed(seed_for(options_.seed, Chance::dropout, optimizer.steps() * ranks_.size() + ranks_.rank()));
    model_.forward(batch_.samples, logits_, context_);
    const float own_loss = cross_entropy(logits_, batch_.labels, gradient_, loss_options_);
    const auto share = static_cast<float>(ranks_.size() == 1 ? 1 : weight_of(own) / std::max(weight_of(joint), 1e-30));
    kernels::scale_in_place(gradient_.data(), std::ssize(gradient_), share);
    model_.backward_parameters(gradient_, context_);

    std::array figures{share * own_loss, correct_in_batch(), wants_to_stop_ ? 1.0F : 0.0F};
    ranks_.merge_step(context_, figures);
    const auto [loss, correct, stops] = figures;
    if (!std::isfinite(loss)) diverged(fmt::format("the loss became {}", std::isnan(loss) ? "NaN" : "infinite"));
    if (options_.clip_norm > 0) optimizer.clip_gradient_norm(context_, options_.clip_norm);
    optimizer.step(context_);
    state_.tally.loss += double{loss} * static_cast<double>(joint.size());
    state_.tally.correct += correct;
    wants_to_stop_ |=
        options_.after_step && !options_.after_step({optimizer.steps(), epochs_ * steps_per_epoch_, loss});
    stop_asked_ = ranks_.size() == 1 ? wants_to_stop_ : stops > 0;  // other ranks hear of it with the next step
  }

  double weight_of(std::span<const Index> samples) const {
    const std::vector<float>& weights = options_.class_weights;
    double sum = 0;
    for (const Index sample : samples) sum += weights.empty() ? 1 : weights[train_.label(sample)];
    return sum;
  }

  float correct_in_batch() const {
    const Index classes = std::ssize(info_.classes);
    float count = 0;
    for (Index i = 0; i < std::ssize(batch_.labels); ++i) {
      const float* const row = logits_.data() + i * classes;
      if (std::max_element(row, row + classes) - row == batch_.labels.data()[i]) ++count;
    }
    return count;
  }

  std::optional<Score> validate() const {
    expect_finite_model();
    if (validation_.size() == 0) return {};
    const auto [begin, end] = ranks_.share(validation_.size());
    const Evaluation own = evaluate(model_, Subset::range(validation_, begin, end));
    std::array sums{static_cast<float>(own.loss * static_cast<double>(end - begin)), static_cast<float>(own.correct())};
    ranks_.sum(sums);
    if (!std::isfinite(sums[0])) diverged("the validation loss became NaN or infinite");
    const auto count = static_cast<double>(validation_.size());
    return Score{sums[0] / count, sums[1] / count};
  }

  void conclude(const EpochResult& result) {
    History& history = state_.history;
    history.epochs.push_back(result);
    const auto merit = [](const EpochResult& of) { return std::pair(of.validation->accuracy, -of.validation->loss); };
    if (result.validation &&
        (history.best_epoch == 0 || merit(result) > merit(history.epochs[history.best_epoch - 1]))) {
      history.best_epoch = result.epoch;
      state_.best.clear();
      for (const auto& [name, parameter] : model_.state()) state_.best.push_back(parameter.value());
    }
    std::array stops{options_.after_epoch && !options_.after_epoch(result) ? 1.0F : 0.0F};
    ranks_.sum(stops);
    const bool stalled = options_.patience > 0 && result.epoch - history.best_epoch >= options_.patience;
    if ((stops[0] > 0 || stalled) && result.epoch < epochs_) history.ending = History::Ending::stopped_early;
  }

  void write_checkpoint() {
    if (options_.checkpoint.empty() || ranks_.rank() != 0) return;
    expect_finite_model();
    if (std::exchange(holds_other_run_, false)) {  // `resume` may have been forgotten
      const auto older = std::filesystem::path(options_.checkpoint).replace_extension(".old.safetensors");
      std::error_code error;
      std::filesystem::rename(options_.checkpoint, older, error);
      if (error) fail("{}: cannot be written: {}", older.string(), error.message());
      if (log_ != nullptr) fmt::print(log_, "an earlier run's checkpoint is now {}\n", older.string());
    }
    detail::save_checkpoint(options_.checkpoint, model_, info_, settings_, state_);
  }

  void expect_finite_model() const {
    for (const auto& [name, parameter] : model_.state()) {
      if (std::ranges::all_of(ConstView(parameter.value()), [](float value) { return std::isfinite(value); })) continue;
      diverged(name + " became NaN or infinite");
    }
  }

  [[noreturn]] void diverged(const std::string& what) const {
    fail("training stopped in epoch {}, after {} steps: {}. Try a lower learning rate",
         state_.history.epochs.size() + 1, state_.optimizer->steps(), what);
  }

  const TrainOptions& options_;
  const Layer& model_;
  const Dataset& train_;
  const Dataset& validation_;
  const ModelInfo info_;
  detail::Ranks ranks_;
  std::FILE* const log_;
  const CrossEntropyOptions loss_options_;
  Index epochs_ = 0;
  Index joint_batch_ = 0;
  Index steps_per_epoch_ = 0;
  detail::RunSettings settings_;
  detail::TrainingState state_;
  bool holds_other_run_ = false;  // the checkpoint file does
  bool wants_to_stop_ = false;    // this rank
  bool stop_asked_ = false;       // by any rank, and all know it

  Context context_{{.seed = 0}};
  Batch batch_;
  Tensor logits_;
  Tensor gradient_;
};

}  // namespace

Trainer::Trainer(TrainOptions options) : options_(std::move(options)) {
  const auto expect_at_least = [](std::string_view name, auto value, int lowest) {
    if (!(static_cast<double>(value) >= lowest))
      fail("Trainer: expected {} of at least {}, got {}", name, lowest, value);
  };
  expect_at_least("epochs", options_.epochs.value_or(1), 1);
  expect_at_least("a batch size", options_.batch_size.value_or(1), 1);
  expect_at_least("a patience", options_.patience, 0);
  expect_at_least("a gradient limit", options_.clip_norm, 0);
  if (options_.resume && options_.checkpoint.empty()) fail("Trainer: expected the path of a checkpoint to resume");
}

History Trainer::fit(const Layer& model, const Dataset& train, const Dataset* validation) const {
  const double usual_share = std::min(0.1, 3000 / static_cast<double>(std::max<Index>(train.size(), 1)));
  const double share = validation != nullptr ? 0 : options_.validation_share.value_or(usual_share);
  Split parts = split_off_validation(train, share, seed_for(options_.seed, Chance::split));
  if (validation != nullptr) {
    parts.validation = detail::naming("the validation data", [&] {
      expect_same_shape(train.sample_shape(), validation->sample_shape());
      return Subset::with_classes(*validation, train.classes());
    });
  }
  if (options_.patience > 0 && parts.validation.size() == 0) fail("Trainer: early stopping needs validation samples");
  return TrainingRun(options_, model, parts.train, parts.validation).run();
}

History Trainer::fit(const ModelFile& classifier, const Dataset& train, const Dataset* validation) const {
  const std::vector<std::string>& classes = classifier.info.classes;
  return fit(logits_of(classifier.model), Subset::with_classes(train, classes.empty() ? train.classes() : classes),
             validation);
}

}  // namespace minicnn
