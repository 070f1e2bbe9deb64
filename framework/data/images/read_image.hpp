// The optional target minicnn::images.
#pragma once

#include <minicnn/framework/data/image.hpp>

namespace minicnn {

/// Decodes a PNG or JPEG file, whatever its name, as 8-bit grey or RGB. It is turned upright as its EXIF data says,
/// and laid over white where it is transparent. A damaged file, or one of over 2^28 pixels, is an error.
///
/// A JPEG file is decoded at a half, quarter or eighth of its size if both sides stay at least `enough`, which
/// is much quicker. With 0, the size is kept.
Image read_image(const std::filesystem::path& path, Index enough = 0);

}  // namespace minicnn
