// JSON from files that cannot be trusted.
#pragma once

#include <minicnn/framework/detail/fail.hpp>

#include <nlohmann/json.hpp>

namespace minicnn::detail {

using Json = nlohmann::json;

/// It is an error if the text is not JSON, or nests deeper than `max_depth`.
Json parse_json(std::string_view text, Index max_depth);

/// It is an error if a string in it is not UTF-8.
std::string json_text(const Json& value);

/// The member `key` of an object, which must be there and of that type.
const Json& json_member(const Json& object, const std::string& key, Json::value_t type);

/// A list of whole numbers. The library's own conversion would round 1.5 and wrap 2^63.
std::vector<Index> json_integers(const Json& list);
std::vector<std::string> json_strings(const Json& list);

}  // namespace minicnn::detail
