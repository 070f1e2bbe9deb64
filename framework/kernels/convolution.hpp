// The ways to compute a convolution and its two gradients. Each works on a few images at a time.
#pragma once

#include <minicnn/framework/base/sweep.hpp>
#include <minicnn/framework/kernels/gemm.hpp>

namespace minicnn::kernels {

struct ConvShape {
  Index in_channels;
  Index out_channels;
  Index groups;
  Sweep sweep;

  /// The weights of one output channel.
  Index filter_size() const { return in_channels / groups * sweep.taps(); }
  bool depthwise() const { return groups > 1 && groups == in_channels && groups == out_channels; }
};

/// Images that are channels-last, unless the algorithm says that it reads row-major ones too.
struct Images {
  const float* data;
  Index count;
  Layout layout = Layout::channels_last;
};

enum class Direction { forward, backward };

/// One backward pass, which gives whichever of dx and `sums` has memory. x is needed only for the sums.
struct Gradients {
  Images x;
  Images dy;
  float* dx = nullptr;
  float* sums = nullptr;    ///< the gradient of the weights, in the algorithm's own form
  bool accumulate = false;  ///< adds to the sums
};

/// Weights are (out, in / groups, kh, kw); y, dy and dx are channels-last. A function that returns false met
/// a NaN or an infinity that it would have spread too far, and the caller must start again with direct().
class ConvAlgorithm {
 public:
  /// An implicit matrix product over a padded copy of the images. It takes any shape.
  static const ConvAlgorithm& direct();

  /// Winograd's F(4x4, 3x3) and F(2x2, 5x5), which need 25% and 36% of the multiplications.
  static const ConvAlgorithm& winograd();
  static bool winograd_pays(const ConvShape& shape, Index images);

  /// direct(), with two pixels in a vector.
  static const ConvAlgorithm& paired();
  static bool pairing_pays(const ConvShape& shape);

  static const ConvAlgorithm& fastest(const ConvShape& shape, Index images) {
    return winograd_pays(shape, images) ? winograd() : pairing_pays(shape) ? paired() : direct();
  }

  /// Tells the algorithms' packed weights apart, from 0.
  virtual int number() const = 0;

  virtual bool reads_row_major(const ConvShape& shape) const = 0;

  /// The rows that one image adds to the matrix product.
  virtual Index rows_per_image(const ConvShape& shape) const = 0;

  /// The weights as forward or backward wants them.
  virtual Index packed_size(const ConvShape& shape, Direction direction) const = 0;
  virtual void pack(const ConvShape& shape, Direction direction, const float* weights, float* packed) const = 0;

  virtual bool forward(const ConvShape& shape, const float* packed, Images x, float* y, Epilogue epilogue) const = 0;
  virtual bool backward(const ConvShape& shape, const float* packed, const Gradients& pass) const = 0;

  virtual Index sums_size(const ConvShape& shape) const = 0;
  virtual bool unpack_sums(const ConvShape& shape, const float* sums, float* weight_gradient) const = 0;

  virtual ~ConvAlgorithm() = default;
};

/// From row-major images to row-major images, with vectors along the pixels and the weights as they are.
/// That spares two transposes, which matters if there is little arithmetic per pixel.
bool planar_pays(const ConvShape& shape);
void convolve_planar(const ConvShape& shape, const float* weights, Images x, float* y, Epilogue epilogue);

}  // namespace minicnn::kernels
