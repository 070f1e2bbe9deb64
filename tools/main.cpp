// The minicnn command. Each group of subcommands lives in a file of its own.
#include <CLI/CLI.hpp>

#include <exception>
#include <iostream>

int main(int argc, char** argv) {
  CLI::App app("Trains, runs, converts and times small convolutional networks.", "minicnn");
  app.set_version_flag("--version", "minicnn " MINICNN_VERSION);
  app.require_subcommand(1);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  } catch (const std::exception& error) {
    std::cerr << "minicnn: " << error.what() << '\n';
    return 1;
  }
}
