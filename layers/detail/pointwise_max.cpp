#include <minicnn/layers/detail/pointwise_max.hpp>

#include <minicnn/framework/base/threads.hpp>

namespace minicnn::detail {
namespace {

void add_multiple(float factor, const float* from, float* to, Index count) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) to[i] += factor * from[i];
}

}  // namespace

bool PointwiseMax::pays(const kernels::ConvShape& shape, const Sweep& pooling) {
  return shape.groups == 1 && shape.sweep.is_pointwise() && pooling.is_global() && pooling.inputs() >= 32 &&
         shape.out_channels >= 2 * shape.in_channels;
}

void PointwiseMax::forward(const float* bias, float* maxima, kernels::Argmax* argmax,
                           const PartialSums* moments) const {
  constexpr Index kStrip = 64;
  Scratch weight_scratch;
  const float* const packed = weight_.packed(0, kernels::packed_size(in_, out_), weight_scratch, [&](float* to) {
    kernels::pack_transposed(weight_.data(), to, in_, out_);
  });
  const Index strips = divide_up(out_, kStrip);
  parallel_tasks(x_.shape()[0] * strips, [&](Index task) {
    const Index image = task / strips;
    const Index first = task % strips * kStrip;
    const Index width = std::min(kStrip, out_ - first);
    Scratch scratch;
    float* const z = scratch.reserve(pixels_ * kStrip);
    kernels::multiply({.m = pixels_,
                       .n = width,
                       .k = in_,
                       .a = x_.samples(image, 1).data(),
                       .a_rows = {in_},
                       .b = packed + first * in_,
                       .b_panel = in_ * kernels::kPanel,
                       .c = z,
                       .c_rows = {width},
                       .epilogue = kernels::Epilogue{bias}.from(0, first)});
    if (moments != nullptr) {
      double sums[2 * kStrip] = {};
      kernels::add_moments(z, {pixels_, width}, sums);
      std::copy_n(sums, width, moments->row(image) + first);
      std::copy_n(sums + width, width, moments->row(image) + out_ + first);
    }
    const Index at = image * out_ + first;
    kernels::max_pool({1, width, Layout::channels_last, {AxisSweep::in_bins(pixels_), {}}}, {z, maxima + at},
                      argmax != nullptr ? argmax + at : nullptr);
  });
}

// x less its mean over the batch.
const float* PointwiseMax::centred(Scratch& scratch) const {
  const kernels::Matrix size{x_.size() / in_, in_};
  Scratch sum_scratch, map_scratch;
  auto* const sums = sum_scratch.reserve<double>(2 * in_);
  sum_rows(size, sums, [&](Index first, kernels::Matrix part, double* to) {
    kernels::add_sums(x_.data() + first * in_, part, to);
  });
  float* const map = map_scratch.reserve(3 * in_);
  for (Index c = 0; c < in_; ++c) {
    const double mean = sums[c] / static_cast<double>(size.rows);
    map[c] = static_cast<float>(mean);
    map[in_ + c] = 1;
    map[2 * in_ + c] = static_cast<float>(map[c] - mean);
  }
  float* const result = scratch.reserve(x_.size());
  kernels::apply_affine(x_.data(), size, {map, map + in_, map + 2 * in_}, result);
  return result;
}

// With X the centred x as (pixels, in) and W as (out, in), z less its mean is X Wt. So for S = diag(slope), the
// correction gives dx = X (Wt S W) + offset W and dW = S W (Xt X): products of (in, in) in place of (in, out).
void PointwiseMax::correct(const float* centred_x, Normalizer::Correction correction, View dx,
                           View weight_gradient) const {
  Scratch sloped_scratch, square_scratch, offset_scratch;
  float* const sloped = sloped_scratch.reserve(out_ * in_);
  std::fill_n(sloped, out_ * in_, 0.0F);
  for (Index c = 0; c < out_; ++c) add_multiple(correction.slope[c], weight_.data() + c * in_, sloped + c * in_, in_);
  float* const square = square_scratch.reserve(in_ * in_);
  const auto transposed_times = [&](const float* a, const float* b, Index rows) {
    kernels::multiply(
        {.m = in_, .n = in_, .k = rows, .a = a, .a_depth = {in_}, .b = b, .b_row = in_, .c = square, .c_rows = {in_}});
  };
  const auto product = [&](const float* a, Index rows, const float* b, Index depth, float* c) {
    return kernels::Gemm{
        .m = rows, .n = in_, .k = depth, .a = a, .a_rows = {depth}, .b = b, .b_row = in_, .c = c, .c_rows = {in_}};
  };
  if (dx) {
    float* const offset = offset_scratch.reserve(in_);
    kernels::multiply(product(correction.offset, 1, weight_.data(), out_, offset));
    transposed_times(weight_.data(), sloped, out_);
    kernels::Gemm for_dx = product(centred_x, x_.size() / in_, square, in_, dx.data());
    for_dx.epilogue.bias = offset;
    kernels::multiply(for_dx);
  }
  if (weight_gradient) {
    transposed_times(centred_x, centred_x, x_.size() / in_);
    kernels::Gemm for_weights = product(sloped, out_, square, in_, weight_gradient.data());
    for_weights.accumulate = true;
    kernels::multiply(for_weights);
  }
}

void PointwiseMax::backward(const float* gradient, const kernels::Argmax* argmax, Normalizer::Correction correction,
                            View dx, View weight_gradient) const {
  // A corrected dz sums to zero in each channel, so centring x changes no gradient, and spares a cancellation.
  Scratch scratch;
  const bool corrected = correction.slope != nullptr;
  const float* const x = corrected ? centred(scratch) : x_.data();
  if (corrected) correct(x, correction, dx, weight_gradient);

  const Index images = x_.shape()[0];
  const auto winner = [&](Index image, Index c) { return (image * pixels_ + argmax[image * out_ + c]) * in_; };
  parallel_for(dx ? images : 0, out_ * in_, [&](Index begin, Index end) {
    if (!corrected) std::ranges::fill(dx.samples(begin, end - begin), 0.0F);
    for (Index image = begin; image < end; ++image) {
      for (Index c = 0; c < out_; ++c) {
        add_multiple(gradient[image * out_ + c], weight_.data() + c * in_, dx.data() + winner(image, c), in_);
      }
    }
  });
  parallel_for(weight_gradient ? out_ : 0, images * in_, [&](Index begin, Index end) {
    for (Index image = 0; image < images; ++image) {
      for (Index c = begin; c < end; ++c) {
        add_multiple(gradient[image * out_ + c], x + winner(image, c), weight_gradient.data() + c * in_, in_);
      }
    }
  });
}

}  // namespace minicnn::detail
