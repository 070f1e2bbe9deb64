#pragma once

#include <minicnn/framework/base/index.hpp>

#include <algorithm>

namespace minicnn {

/// The kernel positions [first, end) of one window.
struct TapRange {
  Index first = 0;
  Index end = 0;

  Index size() const { return end - first; }
  bool operator==(const TapRange&) const = default;
};

/// How a window moves along one axis of an input of known size.
struct AxisSweep {
  Index input = 1;
  Index output = 1;
  Index kernel = 1;
  Index stride = 1;
  Index dilation = 1;
  Index before = 0;  // padding
  Index after = 0;
  /// Adaptive pooling: instead of a kernel, the input is cut into `output` bins, which may overlap by a cell.
  bool adaptive = false;

  /// One window over a whole axis, or `bins` that share it out.
  static AxisSweep in_bins(Index input, Index bins = 1) {
    if (input % bins != 0) return {.input = input, .output = bins, .adaptive = true};
    return {.input = input, .output = bins, .kernel = input / bins, .stride = input / bins};
  }

  /// The input cell under `tap` of the window of output cell `cell`. Outside [0, input) it is padding.
  Index source(Index cell, Index tap) const { return cell * stride - before + tap * dilation; }

  /// The cells that all windows cover together, counted from the start of the padding.
  Index reach() const { return source(output - 1, kernel - 1) + before + 1; }

  /// The taps of `cell` that fall in [low, high).
  TapRange taps_within(Index cell, Index low, Index high) const {
    const Index start = source(cell, 0);
    const auto taps_below = [&](Index bound) {
      const Index distance = std::max<Index>(bound - start, 0);
      return std::min(kernel, dilation == 1 ? distance : divide_up(distance, dilation));
    };
    return {taps_below(low), taps_below(high)};
  }

  /// The taps of `cell` that are not padding.
  TapRange real_taps(Index cell) const { return taps_within(cell, 0, input); }

  /// The input cells that output cell `cell` reads: `count` of them from `first` on, `dilation` apart.
  struct Cells {
    Index first;
    Index count;
  };
  Cells cells(Index cell) const {
    if (adaptive) return {cell * input / output, divide_up((cell + 1) * input, output) - cell * input / output};
    const TapRange taps = real_taps(cell);
    return {source(cell, taps.first), taps.size()};
  }

  /// Whether any window reads padding.
  bool pads() const { return before != 0 || reach() > input; }

  bool is_whole() const { return output == 1 && kernel == input && dilation == 1 && before == 0; }
};

/// A Window applied to an image of known size.
struct Sweep {
  AxisSweep rows;
  AxisSweep columns;

  Index inputs() const { return rows.input * columns.input; }
  Index outputs() const { return rows.output * columns.output; }
  Index taps() const { return rows.kernel * columns.kernel; }
  bool pads() const { return rows.pads() || columns.pads(); }

  /// Whether each output reads just the input in its own place.
  bool is_pointwise() const { return taps() == 1 && !pads() && outputs() == inputs(); }

  /// Whether the one window is the image.
  bool is_global() const { return rows.is_whole() && columns.is_whole(); }
};

}  // namespace minicnn
