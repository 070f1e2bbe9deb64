// Times the calls that a user's program makes.
#pragma once

#include <minicnn/framework/layer.hpp>

#include <string>

struct BenchOptions {
  std::string mode = "infer";  ///< infer, backward or train
  std::string layout = "nchw";
  minicnn::Index batch = 1;
  double seconds = 1;
  bool json = false;
  bool profile = false;
};

/// The report, as text or as one JSON object. Training changes the model's weights.
std::string bench(const minicnn::Layer& model, const minicnn::Shape& sample, const BenchOptions& options);
