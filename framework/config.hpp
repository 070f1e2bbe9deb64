#pragma once

#include <minicnn/framework/base/index.hpp>

#include <map>
#include <string>
#include <variant>
#include <vector>

namespace minicnn {

/// A layer's type and options: with its parameters and children, all that a model file needs to rebuild it.
struct Config {
  using Value = std::variant<bool, Index, double, std::string, std::vector<Index>>;

  std::string type;
  std::map<std::string, Value> options = {};

  /// The option `name`. It is an error if it is missing or not a T.
  template <class T>
  const T& get(const std::string& name) const {
    const auto found = options.find(name);
    if (found == options.end() || !std::holds_alternative<T>(found->second)) refuse(name);
    return std::get<T>(found->second);
  }

  /// The option `name` as a list of exactly `size` integers.
  const std::vector<Index>& get_list(const std::string& name, std::size_t size) const;

  bool operator==(const Config&) const = default;

 private:
  [[noreturn]] void refuse(const std::string& name) const;
};

}  // namespace minicnn
