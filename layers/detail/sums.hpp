#pragma once

#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/tensor.hpp>

#include <algorithm>

namespace minicnn::detail {

/// A sum that threads share without changing its bits: each part of the work, cut by shape alone, has its own
/// row of numbers, and the rows are added in order.
class PartialSums {
 public:
  PartialSums(Index parts, Index width)
      : parts_(parts), width_(width), rows_(scratch_.reserve<double>(parts * width)) {}

  double* row(Index part) const { return rows_ + part * width_; }

  /// A part's row, set to zero.
  double* start(Index part) const { return std::fill_n(row(part), width_, 0.0) - width_; }

  /// Call it once, after every part has run.
  const double* total() const {
    for (Index part = 1; part < parts_; ++part) {
#pragma omp simd
      for (Index i = 0; i < width_; ++i) rows_[i] += rows_[part * width_ + i];
    }
    return rows_;
  }

 private:
  Scratch scratch_;
  Index parts_;
  Index width_;
  double* rows_;
};

inline void add_to(const double* sums, View gradient) {
  for (float& value : gradient) value += static_cast<float>(*sums++);
}

}  // namespace minicnn::detail
