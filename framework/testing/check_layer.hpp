// The layer test kit. It needs no test library: gtest.hpp makes it one line of GoogleTest.
#pragma once

#include <minicnn/framework/layer.hpp>
#include <minicnn/framework/window.hpp>

#include <iosfwd>
#include <string>
#include <vector>

namespace minicnn::testing {

struct CheckOptions {
  NamedFields named_fields = {};
  float low = -2;  ///< inputs are uniform in [low, high)
  float high = 2;
  double tolerance = 1e-3;     ///< of a gradient, relative to its size or to the typical one of its tensor
  Index most_elements = 200;   ///< per tensor, that get a finite difference
  bool mixes_samples = false;  ///< true if in inference a sample's output is meant to depend on other samples
  std::uint64_t seed = 0;
};

struct Failure {
  std::string check;    ///< such as "input gradient"
  std::string message;  ///< names the element and both values
};

struct Report {
  std::string subject;
  std::vector<Failure> failures;  ///< at most one for each check

  /// Whether the layer passed.
  explicit operator bool() const { return failures.empty(); }
};

std::ostream& operator<<(std::ostream& out, const Report& report);

/// Checks a layer on random inputs of a shape. Give it a batch of two or more, and axes of different sizes.
/// It works on a clone, whose weights it moves a little so that a 0 or a 1 hides nothing. For a moment it
/// changes the thread count, so run one check at a time.
Report check_layer(const Layer& layer, const Shape& input, const CheckOptions& options = {});

}  // namespace minicnn::testing
