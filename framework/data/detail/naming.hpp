#pragma once

#include <minicnn/framework/detail/fail.hpp>

#include <string>
#include <vector>

namespace minicnn::detail {

/// Calls `body`, and puts `subject` (a file, a tensor, a node) in front of any error from it.
template <class Body>
auto naming(const std::string& subject, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail("{}: {}", subject, error.what());
  }
}

/// Throws one error that lists all `problems`, if there are any.
inline void refuse_all(std::string heading, const std::vector<std::string>& problems) {
  if (problems.empty()) return;
  for (const std::string& problem : problems) heading += "\n  " + problem;
  throw Error(heading);
}

}  // namespace minicnn::detail
