// 8-bit pixels into floats, on the calling thread.
#pragma once

#include <minicnn/framework/base/index.hpp>

#include <cstdint>

namespace minicnn::kernels {

/// y = bytes * scale, or with `accumulate`, y += bytes * scale.
void widen_bytes(const std::uint8_t* bytes, float* y, Index count, float scale, bool accumulate);

}  // namespace minicnn::kernels
