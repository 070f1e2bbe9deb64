// The minicnn command. Each group of subcommands lives in a file of its own.
#include "commands.hpp"

#include <CLI/CLI.hpp>

#include <exception>
#include <iostream>

int main(int argc, char** argv) {
  CLI::App app("Trains, runs, converts and times small convolutional networks.", "minicnn");
  app.set_version_flag("--version", "minicnn " MINICNN_VERSION);
  app.require_subcommand(0, 1);  // so that a misspelt one is named in the error
  add_training_commands(app);
  add_model_commands(app);
  app.footer(
      "Examples:\n"
      "  minicnn train --data photos --out model.safetensors\n"
      "  minicnn predict model.safetensors cat.jpg\n"
      "  minicnn explain model.safetensors cat.jpg --out page.html\n"
      "  minicnn summary model.onnx\n"
      "  minicnn run model.onnx --input x.npy --output y.npy\n"
      "  minicnn convert model.safetensors model.onnx\n"
      "  minicnn bench resnet8 --mode train --batch 64 --profile\n"
      "Each subcommand has its own --help.");
  std::string problem = "cannot write to the standard output";
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError::Subcommand(1);
    if (std::cout.flush()) return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::bad_alloc&) {
    problem = "out of memory";
  } catch (const std::exception& error) {
    problem = error.what();
  }
  std::cerr << "minicnn: " << printable(problem) << '\n';
  return 1;
}
