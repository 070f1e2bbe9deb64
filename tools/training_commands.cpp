// The subcommands that work on labelled data and pictures.
#include "commands.hpp"

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/data/detail/json.hpp>
#include <minicnn/framework/data/detail/naming.hpp>
#include <minicnn/framework/data/detail/samples.hpp>
#include <minicnn/framework/data/files.hpp>
#include <minicnn/framework/data/open_data.hpp>
#include <minicnn/layers/softmax.hpp>
#include <minicnn/models/networks.hpp>
#include <minicnn/models/predictor.hpp>
#include <minicnn/models/reports.hpp>

#if MINICNN_WITH_IMAGES
#include <minicnn/framework/data/images/read_image.hpp>
#endif
#if MINICNN_WITH_MPI
#include <minicnn/framework/training/mpi/mpi_cluster.hpp>
#endif

#include <fmt/ranges.h>
#include <unistd.h>
#include <CLI/CLI.hpp>

#include <atomic>
#include <csignal>
#include <ctime>
#include <iostream>
#include <thread>

namespace nn = minicnn;
namespace fs = std::filesystem;

namespace {

struct DataArguments {
  std::string data;
  std::string model;
  std::string out;
  std::string report;
  std::vector<std::string> images;
  std::vector<nn::Index> size;
  nn::Index channels = 0;
  nn::Index memory_mib = nn::DataOptions().memory_limit >> 20;
  int threads = 0;
  bool json = false;
  std::string schedule = "one-cycle";
  nn::TrainOptions train;
};

nn::Image decode_picture(const fs::path& path, [[maybe_unused]] nn::Index enough) {
#if MINICNN_WITH_IMAGES
  return nn::read_image(path, enough);
#else
  nn::fail("{}: this minicnn was built without libpng, libjpeg and libexif, which pictures need", path.string());
#endif
}

// The shape that the flags ask for. Where they are silent it is the model's, or else 0: the data's.
nn::Shape wanted_shape(const DataArguments& arguments, const nn::Shape& of_model = {}) {
  if (arguments.size.empty() && arguments.channels == 0) return of_model;
  nn::Shape shape = of_model.rank() == 3 ? of_model : nn::Shape{0, 0, 0};
  if (arguments.channels > 0) shape = shape.with(0, arguments.channels);
  return arguments.size.empty() ? shape : shape.with(1, arguments.size.front()).with(2, arguments.size.back());
}

nn::DataOptions data_options(const DataArguments& arguments, const nn::Shape& shape) {
  return {.shape = shape, .decoder = decode_picture, .memory_limit = arguments.memory_mib << 20};
}

nn::ModelFile open_classifier(const DataArguments& arguments) {
  const nn::Shape given = wanted_shape(arguments);
  nn::ModelFile file = open_model(arguments.model, given.elements() > 0 ? given : nn::Shape());
  file.info.input = wanted_shape(arguments, file.info.input);
  return file;
}

std::string one_line(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  return printable(text);
}

void make_report_folder(const std::string& folder) {
  std::error_code error;
  if (!folder.empty()) fs::create_directories(folder, error);
  if (error) nn::fail("{}: cannot be made: {}", folder, error.message());
}

void write_class_reports(const fs::path& folder, const nn::Evaluation& evaluation) {
  if (folder.empty() || evaluation.labels.empty()) return;
  nn::write_file(folder / "classes.csv", nn::classes_csv(evaluation));
  nn::write_file(folder / "confusion.svg", nn::confusion_svg(evaluation));
}

std::atomic<int> stop_signal = 0;
std::atomic<std::time_t> first_stop_time = 0;

// The first signal asks for a checkpoint. One that comes seconds later ends the process at once.
void on_stop_signal(int number) {
  if (stop_signal.exchange(number) == 0) first_stop_time = std::time(nullptr);
  if (first_stop_time != 0 && std::time(nullptr) - first_stop_time > 2) std::_Exit(128 + number);
}

// Null unless a launcher started this process.
std::unique_ptr<nn::Cluster> join_cluster() {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  if (!is_set("OMPI_COMM_WORLD_SIZE") && !is_set("PMI_SIZE") && !is_set("PMIX_RANK")) return nullptr;
#if MINICNN_WITH_MPI
  auto cluster = std::make_unique<nn::MpiCluster>();
  const int cores_each = static_cast<int>(std::thread::hardware_concurrency()) / cluster->local_size();
  nn::set_threads(std::clamp(cores_each, 1, nn::threads()));
  return cluster;
#else
  nn::fail("this minicnn was built without MPI, so its ranks could not train together");
#endif
}

// Writes the untrained model beside the output and removes it, so that nothing stops the save after the training.
void rehearse_saving(const nn::ModelFile& classifier, const fs::path& out) {
  if (std::error_code ignored; fs::is_directory(out, ignored))
    nn::fail("{}: expected a file, got a folder", out.string());
  for (const std::string& name : classifier.info.classes) {
    nn::detail::naming(fmt::format("the class '{}'", name), [&] { nn::detail::json_text(name); });
  }
  const nn::AtomicFile writable(out);
  const fs::path trial = out.parent_path() / fmt::format(".minicnn-{}{}", getpid(), out.extension().string());
  try {
    write_model(classifier.model, trial, classifier.info);
  } catch (const nn::Error& error) {
    std::string message = error.what();
    if (message.starts_with(trial.string())) message.replace(0, trial.string().size(), out.string());
    throw nn::Error(message);
  }
  fs::remove(trial);
}

// Gives the exit status.
int train_classifier(const DataArguments& arguments) {
  const std::unique_ptr<nn::Cluster> cluster = join_cluster();
  if (arguments.threads > 0) nn::set_threads(arguments.threads);
  const bool leads = !cluster || cluster->rank() == 0;
  nn::TrainOptions options = arguments.train;
  options.cluster = cluster.get();
  options.checkpoint = fs::path(arguments.out).replace_extension(".checkpoint.safetensors");
  options.after_step = [](const nn::StepResult& /*step*/) { return stop_signal == 0; };
  if (arguments.schedule != "one-cycle")
    options.schedule = arguments.schedule == "cosine" ? nn::cosine_decay() : nullptr;
  const nn::Trainer trainer(options);

  std::optional<nn::ModelFile> trained;
  if (arguments.model.find('.') != std::string::npos) trained = open_classifier(arguments);
  const nn::DataParts data =
      nn::open_data(arguments.data, data_options(arguments, trained ? trained->info.input : wanted_shape(arguments)));
  nn::manual_seed(options.seed);
  const nn::Shape sample = data.train->sample_shape();
  const std::string name = arguments.model.empty() ? std::string(nn::default_network(sample)) : arguments.model;
  const nn::ModelFile classifier = nn::detail::naming(fmt::format("{} on samples {}", name, sample), [&] {
    return trained ? nn::adapt_classifier(*trained, *data.train) : nn::new_classifier(name, *data.train);
  });
  if (leads) {
    make_report_folder(arguments.report);
    rehearse_saving(classifier, arguments.out);
    std::cout << "model: " << one_line(name) << '\n';
  }

  for (const int number : {SIGINT, SIGTERM}) std::signal(number, on_stop_signal);
  const nn::History history = trainer.fit(classifier, *data.train, data.validation.get());
  if (history.ending == nn::History::Ending::interrupted) {
    if (leads) std::cout << "saved " << options.checkpoint.string() << ": add --resume to continue" << '\n';
    return 128 + std::max<int>(stop_signal, SIGINT);
  }
  if (!leads) return 0;

  write_model(classifier.model, arguments.out, classifier.info);
  const bool keeps_best = options.keep_best && history.best_epoch > 0;
  std::cout << fmt::format("saved {}, as it was after epoch {}\n", arguments.out,
                           keeps_best ? history.best_epoch : std::ssize(history.epochs));
  if (!arguments.report.empty()) {
    nn::write_file(fs::path(arguments.report) / "history.csv", nn::history_csv(history));
    nn::write_file(fs::path(arguments.report) / "curves.svg", nn::curves_svg(history));
  }
  const nn::Evaluation judged = data.test ? nn::evaluate(classifier, *data.test) : history.validation;
  write_class_reports(arguments.report, judged);
  fs::remove(options.checkpoint);
  if (judged.labels.empty()) return 0;
  std::cout << fmt::format("{} accuracy: {:.4f}\n", data.test ? "test" : "validation", judged.accuracy());
  return 0;
}

void evaluate_classifier(const DataArguments& arguments) {
  const nn::ModelFile classifier = open_classifier(arguments);
  make_report_folder(arguments.report);
  const auto data = nn::open_test_data(arguments.data, data_options(arguments, classifier.info.input));
  const nn::Evaluation evaluation = nn::detail::naming(arguments.data, [&] { return nn::evaluate(classifier, *data); });
  write_class_reports(arguments.report, evaluation);
  std::size_t width = 5;
  for (const std::string& name : evaluation.classes) width = std::clamp<std::size_t>(name.size(), width, 40);
  std::cout << fmt::format("{:{}}  samples  precision  recall      f1\n", "class", width);
  for (nn::Index i = 0; const nn::ClassScore& score : evaluation.per_class()) {
    std::cout << fmt::format("{:{}}  {:7}  {:9.4f}  {:.4f}  {:.4f}\n", one_line(evaluation.classes[i++]), width,
                             score.samples, score.precision(), score.recall(), score.f1());
  }
  std::cout << fmt::format("loss: {:.4f}\naccuracy: {:.4f}\n", evaluation.loss, evaluation.accuracy());
}

// A picture that cannot be read is reported, and the others still get their lines. Gives whether all were read.
bool predict_pictures(const DataArguments& arguments) {
  const nn::ModelFile classifier = open_classifier(arguments);
  const nn::Shape& shape = classifier.info.input;
  if (shape.rank() != 3 || shape.elements() == 0) {
    nn::fail("{}: expected a model of images (C, H, W), got one of {}: give --channels and --size", arguments.model,
             shape);
  }
  const nn::Predictor predictor(nn::logits_of(classifier.model).add("probabilities", nn::Softmax()));
  const nn::Shape output = predictor.output_shape(shape.with_batch());
  std::vector<std::string> names = classifier.info.classes;
  for (nn::Index i = 0; classifier.info.classes.empty() && i < output[-1]; ++i) names.push_back(std::to_string(i));
  if (output != nn::Shape{1, names.size()}) {
    nn::fail("{}: expected a classifier of {} classes, got a model that gives {}", arguments.model, names.size(),
             output);
  }

  const std::vector<std::string>& images = arguments.images;
  std::vector<std::string> lines(images.size()), problems(images.size());
  nn::parallel_for(std::ssize(images), nn::detail::kCostOfSample, [&](nn::Index begin, nn::Index end) {
    for (nn::Index i = begin; i < end; ++i) try {
        const nn::Tensor image = nn::load_image(images[i], shape, decode_picture);
        const nn::Tensor result = predictor(nn::ConstView(image).reshaped(shape.with_batch()));
        const float* const best = std::max_element(result.data(), result.data() + result.size());
        const std::string& name = names[best - result.data()];
        lines[i] = arguments.json ? nlohmann::json{{"image", images[i]}, {"class", name}, {"probability", *best}}.dump(
                                        -1, ' ', false, nlohmann::json::error_handler_t::replace)
                                  : fmt::format("{}\t{}\t{:.4f}\n", one_line(images[i]), one_line(name), *best);
      } catch (const nn::Error& error) {
        problems[i] = fmt::format("minicnn: {}\n", printable(error.what()));
      }
  });
  const bool all_read = std::erase(lines, "") == 0;
  std::cout << (arguments.json ? fmt::format("[{}]\n", fmt::join(lines, ",\n "))
                               : fmt::to_string(fmt::join(lines, "")));
  std::cerr << fmt::to_string(fmt::join(problems, ""));
  return all_read;
}

// For a subcommand that has already said what went wrong.
void exit_unless_zero(int status) {
  if (status != 0) std::exit(status);
}

CLI::App& add_data_command(CLI::App& app, const std::string& name, const std::string& help, DataArguments& arguments) {
  CLI::App& command = *app.add_subcommand(name, help);
  if (name != "train") command.add_option("MODEL", arguments.model, "A .safetensors or .onnx file")->required();
  if (name != "predict") {
    command.add_option("--data", arguments.data, "A folder per class of pictures, or IDX, .npy, CIFAR or CSV")
        ->required();
    command.add_option("--report", arguments.report, "A folder for tables and charts, as CSV and SVG");
    command.add_option("--memory", arguments.memory_mib, "MiB for decoded pictures; those past it are streamed")
        ->check(CLI::Range(0, 1 << 30).description(""))
        ->capture_default_str();
  }
  command.add_option("--size", arguments.size, "Of the images, as 96 or 96,128; by default the model's or the data's")
      ->delimiter(',')
      ->expected(1, 2)
      ->allow_extra_args(false)
      ->check(CLI::Range(1, 16384).description(""));
  command
      .add_option("--channels", arguments.channels, "1 for grey, 3 for colour; by default the model's or the data's")
      ->check(CLI::Range(1, 16384).description(""));
  command.add_option_function<int>(
      "--threads", [&](int count) { nn::set_threads(arguments.threads = count); },
      "By default, all CPUs that the process may use");
  return command;
}

void add_training_options(CLI::App& train, DataArguments& arguments) {
  nn::TrainOptions& options = arguments.train;
  const auto with_default = [&](const std::string& name, auto& value, const std::string& help) {
    return train.add_option(name, value, help)->capture_default_str();
  };
  train.add_option("--out", arguments.out, "The .safetensors or .onnx file to write")->required();
  train.add_option(
      "--model", arguments.model,
      fmt::format("A model file to fine-tune, or a network: {}. By default convnet, or resnet8 past 32 pixels",
                  fmt::join(nn::network_names(), " ")));
  train.add_option("--epochs", options.epochs, "By default, enough to see 300,000 samples, from 5 to 40");
  train.add_option("--batch", options.batch_size, "Per rank; by default 64, and down to 16 for small datasets");
  with_default("--learning-rate,--lr", options.learning_rate, "Of AdamW; the schedule's peak");
  with_default("--weight-decay", options.weight_decay, "Of AdamW");
  with_default("--schedule", arguments.schedule, "Of the learning rate")
      ->check(CLI::IsMember({"one-cycle", "cosine", "constant"}));
  with_default("--label-smoothing", options.label_smoothing, "The share of each target spread over all classes");
  train.add_option("--clip", options.clip_norm, "A limit on the gradient's norm");
  train.add_flag("--flip", options.augmentation.flip, "Mirror half the images at random");
  train.add_option("--crop", options.augmentation.crop, "Pad by this many pixels, and crop back at a random place");
  train.add_option("--validation", options.validation_share,
                   "The share to set aside; by default 0.1, up to 3000 samples");
  train.add_option("--patience", options.patience, "Stop after this many epochs that were not the best");
  train.add_flag_callback("--keep-last", [&] { options.keep_best = false; }, "Save the last epoch instead of the best");
  with_default("--seed", options.seed, "Of the weights, the split, the order and the augmentation");
  train.add_flag("--resume", options.resume, "Continue from the checkpoint beside --out");
}

}  // namespace

void add_training_commands(CLI::App& app) {
  const auto arguments = std::make_shared<DataArguments>();

  CLI::App& train = add_data_command(app, "train", "Train a classifier, or fine-tune one", *arguments);
  add_training_options(train, *arguments);
  train.callback([arguments] { exit_unless_zero(train_classifier(*arguments)); });

  add_data_command(app, "eval", "Judge a classifier on the test part of the data", *arguments).callback([arguments] {
    evaluate_classifier(*arguments);
  });

  CLI::App& predict = add_data_command(app, "predict", "Name the class of each picture", *arguments);
  predict.add_option("IMAGE", arguments->images, "PNG or JPEG files")->required();
  predict.add_flag("--json", arguments->json, "Print a JSON array");
  predict.callback([arguments] { exit_unless_zero(predict_pictures(*arguments) ? 0 : 1); });
}
