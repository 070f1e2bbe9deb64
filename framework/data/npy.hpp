// NumPy's .npy files.
#pragma once

#include <minicnn/framework/data/raw_array.hpp>

#include <filesystem>

namespace minicnn {

/// The array in the file's own element type: booleans, integers, or floats of 16, 32 or 64 bits.
/// Fortran order and big-endian numbers are converted.
RawArray read_npy(const std::filesystem::path& path);

/// The array converted to float, double, std::int64_t or std::uint8_t.
template <class T = float>
xt::xarray<T> load_npy(const std::filesystem::path& path) {
  return read_npy(path).as<T>();
}

/// Both replace the file atomically. save_npy writes float32.
void write_npy(const std::filesystem::path& path, const RawArray& array);
inline void save_npy(const std::filesystem::path& path, const Input& values) { write_npy(path, RawArray::of(values)); }

}  // namespace minicnn
