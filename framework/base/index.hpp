#pragma once

#include <cstddef>

namespace minicnn {

/// Every size and position. Signed, so that a negative argument can be refused and padding can be subtracted.
using Index = std::ptrdiff_t;

/// For `count` >= 0 and `size` > 0.
constexpr Index divide_up(Index count, Index size) { return (count + size - 1) / size; }
constexpr Index round_up(Index count, Index size) { return divide_up(count, size) * size; }

/// How images lie in memory: as (N, C, H, W), or as (N, H, W, C).
enum class Layout { row_major, channels_last };

}  // namespace minicnn
