// Images as the left matrix of a product: a padded copy, and tables that find each patch and each tap in it.
#pragma once

#include <minicnn/framework/base/memory.hpp>
#include <minicnn/framework/kernels/convolution.hpp>

namespace minicnn::kernels {

/// The `reach` cells of an axis that start `before` cells in front of it. Outside its `size` they are zeros.
struct PaddedAxis {
  Index size;
  Index before;
  Index reach;
};

/// A rectangle of each image, with zeros where it juts out: a copy, unless it lies inside the image.
class PaddedImages {
 public:
  /// With `needs_slack`, kPanel floats may be read past the end.
  PaddedImages(Images images, Index channels, PaddedAxis rows, PaddedAxis columns, bool needs_slack);

  const float* data;
  Index column_step;
  Index row_step;
  Index channel_step;
  Index image_step;

 private:
  Scratch scratch_;
};

struct Steps {
  Index count;
  Index step;
};

/// The offsets of a three-level grid, innermost last: a table in `scratch`, or a stride if they are evenly spaced.
Offsets grid(Steps outer, Steps middle, Steps inner, Scratch& scratch);

/// The input as a matrix: a row per output pixel in the rows [top, top + height), a column per weight of a filter.
class Patches {
 public:
  Patches(const ConvShape& shape, Images x, Index top, Index height);

  PaddedImages images;
  Index count;
  Offsets pixels;
  Offsets taps;
  Index group_step;

 private:
  Scratch pixel_table_;
  Scratch tap_table_;
};

}  // namespace minicnn::kernels
