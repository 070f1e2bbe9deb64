#pragma once

#include <minicnn/framework/base/error.hpp>
#include <minicnn/framework/shape.hpp>

#include <fmt/format.h>

#include <string_view>
#include <utility>

template <>
struct fmt::formatter<minicnn::Shape> : fmt::formatter<fmt::string_view> {
  auto format(const minicnn::Shape& shape, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(minicnn::to_string(shape), context);
  }
};

namespace minicnn {

/// Throws an Error with a formatted message, which should say what was expected and what arrived.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace minicnn
