// What the datasets share.
#pragma once

#include <minicnn/framework/data/dataset.hpp>

#include <filesystem>
#include <string_view>

namespace minicnn::detail {

/// For parallel_for: an item, such as reading a sample, that may be worth a thread of its own.
constexpr Index kCostOfSample = Index{1} << 20;

void expect_sample(const Dataset& data, Index sample);

/// Bytes as the floats 0 to 1.
void pixels_to_floats(const std::uint8_t* pixels, View to);

/// The order of class names: whole numbers by value, then other text by its bytes.
bool class_before(std::string_view a, std::string_view b);

std::string lower_case(std::string_view text);

/// Whether the operating system made the file or folder, as .DS_Store or __MACOSX.
bool is_clutter(const std::filesystem::path& path);

/// Whether the extension is that of a picture, in a format that can be read or not.
bool names_picture(const std::filesystem::path& path);

/// A folder's entries without the clutter, in the order of class_before.
std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder);

}  // namespace minicnn::detail
