// The subcommands that take a model as it is.
#include "bench.hpp"
#include "commands.hpp"

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/data/files.hpp>
#include <minicnn/framework/data/npy.hpp>
#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/models/explain.hpp>
#include <minicnn/models/networks.hpp>
#include <minicnn/models/predictor.hpp>
#include <minicnn/models/summary.hpp>

#if MINICNN_WITH_IMAGES
#include <minicnn/framework/data/images/read_image.hpp>
#endif

#include <CLI/CLI.hpp>

#include <charconv>
#include <iostream>

namespace nn = minicnn;

namespace {

struct ModelArguments {
  std::string model;
  std::string input;
  std::string output;
  std::string target;
  std::vector<nn::Index> shape;
  nn::Index classes = 10;
  BenchOptions bench;
};

void add_shape_option(CLI::App& command, ModelArguments& arguments) {
  command.add_option("--shape", arguments.shape, "The shape of one sample, as 3,224,224; by default the file's")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(nn::Index{1}, nn::Shape::kMaxElements).description(""));
}

void add_thread_option(CLI::App& command) {
  command.add_option_function<int>("--threads", nn::set_threads, "By default, all CPUs that the process may use");
}

void add_model_or_network(CLI::App& command, ModelArguments& arguments) {
  std::string help = "A .safetensors or .onnx file, or a network:";
  for (const std::string_view name : nn::network_names()) help += fmt::format(" {}", name);
  command.add_option("MODEL", arguments.model, help)->required();
  add_shape_option(command, arguments);
  command.add_option("--classes", arguments.classes, "The outputs of a network given by name")->capture_default_str();
}

// A model whose input's shape is known.
nn::ModelFile open_sized_model(const ModelArguments& arguments) {
  nn::ModelFile file = open_model(arguments.model, arguments.shape);
  if (!arguments.shape.empty()) file.info.input = arguments.shape;
  if (file.info.input.rank() == 0)
    nn::fail("{}: the file does not give the input's shape: add --shape", arguments.model);
  return file;
}

// A network given by name has fresh weights.
nn::ModelFile open_model_or_network(const ModelArguments& arguments) {
  const std::string& name = arguments.model;
  nn::Shape sample = arguments.shape;
  if (std::ranges::count(nn::network_names(), name) > 0) {
    const nn::Shape usual = name == "lenet" || name == "convnet" ? nn::Shape{1, 28, 28}
                            : name == "mobilenet"                ? nn::Shape{3, 96, 96}
                            : name == "pointnet"                 ? nn::Shape{3, 512, 1}
                                                                 : nn::Shape{3, 32, 32};
    if (sample.rank() == 0) sample = usual;
    return {nn::network(name, sample, arguments.classes), {sample}};
  }
  return open_sized_model(arguments);
}

void run_model(const ModelArguments& arguments) {
  const nn::Tensor x = nn::load_npy(arguments.input);
  const nn::Shape shape = x.shape();
  const nn::Predictor predictor(open_model(arguments.model, shape.rank() > 0 ? shape.without_batch() : shape).model);
  nn::save_npy(arguments.output, predictor(x));
}

void convert_model(const ModelArguments& arguments) {
  nn::ModelFile file = open_model(arguments.model, arguments.shape);
  if (!arguments.shape.empty()) {
    file.info.input = arguments.shape;
    file.model.output_shape(file.info.input.with_batch());
  }
  write_model(file.model, arguments.output, file.info);
}

// The class `wanted`, by name or else by number.
nn::Index class_number(const std::string& wanted, const std::vector<std::string>& classes) {
  if (const auto found = std::ranges::find(classes, wanted); found != classes.end()) return found - classes.begin();
  nn::Index number = 0;
  const auto [end, error] = std::from_chars(wanted.data(), wanted.data() + wanted.size(), number);
  if (error != std::errc() || *end != '\0') nn::fail("expected the name or number of a class, got '{}'", wanted);
  return number;
}

void explain_model(const ModelArguments& arguments) {
  const std::filesystem::path path = arguments.input;
  nn::ModelFile file;
  nn::Tensor sample;
  if (path.extension() == ".npy") {
    sample = nn::load_npy(path);
    file = open_model(arguments.model, arguments.shape);
    // One sample, whether or not it has a batch axis or a channel axis of 1.
    const nn::Shape wanted = arguments.shape.empty() ? file.info.input : nn::Shape(arguments.shape);
    const auto long_axes = [](const nn::Shape& shape) {
      std::vector sizes(shape.begin(), shape.end());
      std::erase(sizes, 1);
      return sizes;
    };
    if (long_axes(sample.shape()) == long_axes(wanted)) {
      sample = nn::to_tensor(nn::ConstView(sample).reshaped(wanted));
    } else if (sample.dimension() == 4 && sample.shape()[0] == 1) {
      sample = nn::to_tensor(nn::ConstView(sample).reshaped(nn::Shape(sample.shape()).without_batch()));
    }
  } else {
#if MINICNN_WITH_IMAGES
    file = open_sized_model(arguments);
    sample = nn::load_image(path, file.info.input, nn::read_image);
#else
    nn::fail("{}: this minicnn was built without PNG and JPEG: give a .npy file", path.string());
#endif
  }
  nn::ExplainOptions options{
      .title =
          fmt::format("{} on {}", std::filesystem::path(arguments.model).filename().string(), path.filename().string()),
      .classes = file.info.classes};
  if (!arguments.target.empty()) options.target = class_number(arguments.target, options.classes);
  nn::write_file(arguments.output, nn::explain(file.model, sample, options));
}

}  // namespace

void add_model_commands(CLI::App& app) {
  const auto arguments = std::make_shared<ModelArguments>();

  CLI::App* command = app.add_subcommand("run", "Runs a model on an array");
  command->footer("Example: minicnn run model.onnx --input x.npy --output y.npy");
  command->add_option("MODEL", arguments->model, "A .safetensors or .onnx file")->required();
  command->add_option("--input", arguments->input, "A .npy file with a batch of samples")->required();
  command->add_option("--output", arguments->output, "The .npy file to write")->required();
  add_thread_option(*command);
  command->callback([arguments] { run_model(*arguments); });

  command = app.add_subcommand("convert", "Converts a model between .onnx and .safetensors");
  command->footer("Example: minicnn convert model.onnx model.safetensors");
  command->add_option("FROM", arguments->model, "The file to read")->required();
  command->add_option("TO", arguments->output, "The file to write")->required();
  add_shape_option(*command, *arguments);
  command->callback([arguments] { convert_model(*arguments); });

  command = app.add_subcommand("summary", "Lists a model's layers, shapes, parameters and multiplications");
  command->footer("Example: minicnn summary resnet8 --shape 3,64,64");
  add_model_or_network(*command, *arguments);
  command->callback([arguments] {
    const nn::ModelFile file = open_model_or_network(*arguments);
    std::cout << printable(nn::summary(file.model, file.info.input.with_batch()));
  });

  command = app.add_subcommand("bench", "Times a model on random input");
  command->footer("Example: minicnn bench model.onnx --mode train --batch 64 --profile");
  add_model_or_network(*command, *arguments);
  BenchOptions& options = arguments->bench;
  command->option_defaults()->always_capture_default();
  command->add_option("--mode", options.mode, "A forward pass; with all gradients; or a step of Adam")
      ->check(CLI::IsMember({"infer", "backward", "train"}));
  command->add_option("--batch", options.batch, "Samples per step")->check(CLI::Range(1, 1 << 24).description(""));
  command->add_option("--layout", options.layout, "Of the input, the output and their gradients")
      ->check(CLI::IsMember({"nchw", "nhwc"}));
  command->add_option("--seconds", options.seconds, "How long to measure")
      ->check(CLI::Range(0.0, 3600.0).description(""));
  add_thread_option(*command);
  command->add_flag("--json", options.json, "Print one JSON object");
  command->add_flag("--profile", options.profile, "Also time each layer");
  command->callback([arguments] {
    const nn::ModelFile file = open_model_or_network(*arguments);
    std::cout << bench(file.model, file.info.input, arguments->bench);
  });

  command = app.add_subcommand("explain", "Shows what each layer does to one image, as a web page");
  command->footer("Example: minicnn explain model.safetensors shoe.png --out page.html");
  command->add_option("MODEL", arguments->model, "A .safetensors or .onnx file")->required();
  command->add_option("IMAGE", arguments->input, "A PNG or JPEG picture, or one sample as .npy")->required();
  command->add_option("--out", arguments->output, "The HTML file to write")->required();
  command->add_option("--class", arguments->target,
                      "Whose gradient to follow, by name or number; by default the winner's");
  add_shape_option(*command, *arguments);
  command->callback([arguments] { explain_model(*arguments); });
}
