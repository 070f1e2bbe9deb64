// The one matrix product behind Linear and every convolution, forward and backward.
#pragma once

#include <minicnn/framework/base/index.hpp>
#include <minicnn/framework/kernels/arrays.hpp>

namespace minicnn::kernels {

/// Where the rows or columns of a matrix start: evenly spaced, or wherever a table says.
struct Offsets {
  Index stride = 1;
  const Index* table = nullptr;

  Index operator[](Index i) const { return table != nullptr ? table[i] : i * stride; }
};

/// A packed right-hand matrix lies in panels of this many columns, one cache line: (panels, k, kPanel).
constexpr Index kPanel = 16;

constexpr Index packed_size(Index k, Index n) { return k * round_up(n, kPanel); }

/// `count` rounded up to whole vectors of this CPU, which divide a panel.
Index whole_vectors(Index count);

/// Packs the (k, n) matrix whose transpose is the row-major (n, k) `from`, with zeros in the last panel.
void pack_transposed(const float* from, float* packed, Index k, Index n);

/// What happens to a result while it is still in registers.
struct Epilogue {
  const float* bias = nullptr;  ///< one per output channel
  Bounds bounds = {};
  const float* addend = nullptr;  ///< laid out like the result, and added before clamping: a shortcut

  /// For the part of the result that starts `offset` floats on, in channel `channel`.
  Epilogue from(Index offset, Index channel = 0) const {
    return {bias != nullptr ? bias + channel : nullptr, bounds, addend != nullptr ? addend + offset : nullptr};
  }
};

/// C = A B for `batch` independent products of shapes (m, k) and (k, n).
///
/// A is read one number at a time, at a[a_rows[i] + a_depth[j]]. With pixels in one table and kernel taps in
/// the other, that is a convolution without an unrolled copy of the image; with the tables swapped, it is the
/// gradient of the weights. B and C are read and written a vector at a time, along n.
struct Gemm {
  Index m = 0;
  Index n = 0;
  Index k = 0;
  Index batch = 1;

  const float* a = nullptr;
  Offsets a_rows = {};
  Offsets a_depth = {};
  Index a_batch = 0;
  /// Column j of C reads A at j floats further on: a depthwise convolution. A needs kPanel floats of slack.
  bool a_per_column = false;

  const float* b = nullptr;
  Index b_row = kPanel;  ///< from one row to the next
  Index b_panel = 0;     ///< from one packed panel to the next, or 0 if B is plain row-major
  Index b_batch = 0;

  float* c = nullptr;
  Offsets c_rows = {};
  Index c_batch = 0;
  bool accumulate = false;  ///< C += A B

  Epilogue epilogue = {};
  bool bias_per_row = false;
};

/// Threaded. Each element is summed in an order that depends on k alone.
void multiply(const Gemm& product);

}  // namespace minicnn::kernels
