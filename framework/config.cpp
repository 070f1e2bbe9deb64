#include <minicnn/framework/config.hpp>

#include <minicnn/framework/detail/fail.hpp>

namespace minicnn {

const std::vector<Index>& Config::get_list(const std::string& name, std::size_t size) const {
  const auto& list = get<std::vector<Index>>(name);
  if (list.size() != size) fail("{}: expected {} numbers in the option '{}', got {}", type, size, name, list.size());
  return list;
}

void Config::refuse(const std::string& name) const {
  fail("{}: the option '{}' {}", type, name, options.contains(name) ? "has the wrong type" : "is missing");
}

}  // namespace minicnn
