// The transforms of Winograd's F(4x4, 3x3) and F(2x2, 5x5): y = At [(G w Gt) * (Bt x B)] A for a 6x6 tile of x.
// Each runs on the calling thread, a vector of channels at a time.
#pragma once

#include <minicnn/framework/kernels/gemm.hpp>

namespace minicnn::kernels::winograd {

constexpr Index kPoints = 36;  // the numbers in a transformed tile

/// Channels-last images, cut into tiles that are numbered through the batch in row order.
struct Tiling {
  Index tile;  ///< the side of a tile of y: 7 less the kernel's
  Index channels;
  Index height;
  Index width;
  Index tiles_down;
  Index tiles_across;
  Index top = 0;  ///< padding: where the first tile starts, before the image
  Index left = 0;
};

/// Transformed tiles: 36 matrices of a row per tile. Rows are whole panels long.
struct Points {
  float* data;
  Index row;
  Index matrix;

  Points from_row(Index first) const { return {data + first * row, row, matrix}; }
};

/// Bt x B, of the 6x6 tiles [first, first + count).
void transform_input(const float* x, const Tiling& tiling, Index first, Index count, Points points);

/// A dy At, of the tiles of y.
void transform_gradient(const float* dy, const Tiling& tiling, Index first, Index count, Points points);

/// y = At m A, then the epilogue, in the first `channels` channels. Returns whether every value was finite.
bool transform_output(Points points, const Tiling& tiling, Index first, Index count, Index channels, float* y,
                      Epilogue epilogue);

/// G w Gt for a panel of filters (side * side, kPanel), to points[i * stride]; and its transpose, Gt m G.
void transform_filters(const float* filters, Index side, bool flipped, float* points, Index stride);
bool transform_filter_gradients(const float* points, Index stride, Index side, bool flipped, float* filters);

}  // namespace minicnn::kernels::winograd
