#pragma once

#include <stdexcept>

namespace minicnn {

/// What the library throws for bad input, in every build type.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace minicnn
