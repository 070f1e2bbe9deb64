#pragma once

#include <minicnn/framework/base/detail/denormals.hpp>
#include <minicnn/framework/kernels/channels.hpp>
#include <minicnn/framework/kernels/convolution.hpp>
#include <minicnn/framework/parameter.hpp>

namespace minicnn::detail {

/// A few images of a batch, few enough to stay in the cache from one operation to the next.
struct Chunk {
  Index number;
  Index first;
  Index count;

  template <class T>
  BasicView<T> of(const BasicView<T>& batch) const {
    return batch.samples(first, count);
  }
};

/// For a caller that has no use for the chunks.
inline constexpr auto kIgnoreChunks = [](const Chunk&, ConstView) {};

/// `view` itself if it is channels-last, or else a channels-last copy in `scratch`.
ConstView as_channels_last(ConstView view, Scratch& scratch);

/// Where to compute a channels-last result that belongs in `target`: there if possible, else in `scratch`.
View channels_last_stage(View target, Scratch& scratch);

/// Moves a staged result to its target, unless it is there already or the target has no memory.
void unstage(ConstView stage, View target);

/// Runs a convolution over a batch: picks the algorithm, packs the weights, and shares chunks out to the threads.
/// All of it depends on shapes alone, so the thread count changes no bit. Views may have either layout.
/// A chunk's callback may run twice, if a NaN makes the fast algorithm give up.
class Convolver {
 public:
  /// With a `prologue`, x is channels-last, and what is convolved is that map of it, made a chunk at a time.
  Convolver(const kernels::ConvShape& shape, const Parameter& weight, Index images,
            const kernels::Affine* prologue = nullptr);

  Index chunks() const { return divide_up(images_, chunk_); }

  /// What is convolved, channels-last.
  ConstView input(ConstView x, Scratch& scratch) const;

  /// Chunks pass through these channels-last.
  using ChunkSource = FunctionRef<ConstView(const Chunk&, Scratch&)>;
  using ChunkSink = FunctionRef<void(const Chunk&, ConstView)>;

  /// Computes z, which may be without memory, and shows each chunk of it to `then`.
  void forward(ConstView x, View z, kernels::Epilogue epilogue, ChunkSink then) const;

  /// Writes dx and adds to the weight's gradient, where they have memory. It shows each chunk of dx to `then`.
  void backward(ConstView x, ChunkSource dz, View dx, View weight_gradient, ChunkSink then) const;

  /// From row-major x to row-major y without reordering either, if that is faster. Returns whether it ran.
  bool forward_planar(ConstView x, View y, kernels::Epilogue epilogue) const;

 private:
  Chunk chunk(Index number) const { return {number, number * chunk_, std::min(chunk_, images_ - number * chunk_)}; }
  const float* packed(const kernels::ConvAlgorithm& algorithm, kernels::Direction direction, Scratch& scratch) const;
  kernels::Images readable(const kernels::ConvAlgorithm& algorithm, ConstView x, Scratch& scratch) const;
  bool try_backward(const kernels::ConvAlgorithm& algorithm, ConstView x, ChunkSource dz, View dx, View weight_gradient,
                    ChunkSink then) const;

  FlushDenormals flush_;
  kernels::ConvShape shape_;
  const Parameter& weight_;
  const kernels::Affine* prologue_;
  Index images_;
  const kernels::ConvAlgorithm& algorithm_;
  Index chunk_;
};

}  // namespace minicnn::detail
