#include <minicnn/layers/detail/conv_block.hpp>

#include <minicnn/framework/kernels/pooling.hpp>
#include <minicnn/layers/detail/convolver.hpp>
#include <minicnn/layers/detail/normalizer.hpp>
#include <minicnn/layers/detail/sums.hpp>

namespace minicnn::detail {
namespace {

// z is the convolution's output, and `pooled` is z after pooling, before anything else.
enum Slot : std::uint8_t { kArgmax, kNormState, kZ, kPooled };

// What forward and backward both work out from a block and its input.
struct Plan {
  Plan(const ConvBlock& block, const Shape& input)
      : channels(block.conv.out_channels()),
        sweep(block.conv.window().over(input)),
        convolver({block.conv.in_channels(), channels, block.conv.groups(), sweep}, block.conv.weight(), input[0]),
        z_shape{input[0], channels, sweep.rows.output, sweep.columns.output},
        windows(block.pool != nullptr ? block.pool->sweep(z_shape) : Sweep{}),
        bounds(block.rectifier != nullptr ? kernels::Bounds{0, block.rectifier->ceiling()} : kernels::Bounds{}) {}

  kernels::Pooling pooling(const Chunk& chunk) const { return {chunk.count, channels, Layout::channels_last, windows}; }
  Index pooled_offset(const Chunk& chunk) const { return chunk.first * channels * windows.outputs(); }
  kernels::Matrix matrix(ConstView view) const { return {view.size() / channels, channels}; }

  Index channels;
  Sweep sweep;
  Convolver convolver;
  Shape z_shape;
  Sweep windows;
  kernels::Bounds bounds;
};

void pool_chunk(const Plan& plan, const Chunk& chunk, ConstView z, View pooled, kernels::Argmax* argmax) {
  const kernels::Operands<float> operands{z.data(), pooled.data()};
  if (argmax == nullptr) return kernels::max_pool(plan.pooling(chunk), operands);
  kernels::max_pool(plan.pooling(chunk), operands, argmax + plan.pooled_offset(chunk));
}

}  // namespace

Traits ConvBlock::traits() const {
  return {.needs_output = rectifier != nullptr && norm == nullptr,
          .can_skip_dx = true,
          .layouts = Layouts::any,
          .per_sample = true,
          .sample_rank = 3};
}

void ConvBlock::forward(ConstView x, View y, Record& record) const {
  const Plan plan(*this, x.shape());
  const float* const bias = conv.has_bias() ? conv.bias().data() : nullptr;
  if (norm == nullptr && pool == nullptr) {
    if (addend == nullptr && plan.convolver.forward_planar(x, y, {bias, plan.bounds})) return;
    return plan.convolver.forward(x, y, {bias, plan.bounds, addend}, [](const Chunk&, View) {});
  }

  auto* const argmax =
      pool != nullptr && record.recording() ? record.keep<kernels::Argmax>(kArgmax, y.size()) : nullptr;
  const View unkept_z(nullptr, plan.z_shape);
  Scratch scratch, state_scratch;
  if (norm == nullptr) {
    return plan.convolver.forward(x, unkept_z, {bias}, [&](const Chunk& chunk, View z) {
      Scratch chunk_scratch;
      const View stage = channels_last_stage(chunk.of(y), chunk_scratch);
      pool_chunk(plan, chunk, z, stage, argmax);
      if (rectifier != nullptr) kernels::clamp(stage.data(), stage.data(), stage.size(), plan.bounds);
      unstage(stage, chunk.of(y));
    });
  }

  // The statistics need the whole batch, so normalising is a second pass. Without backward, it is done in place.
  const Normalizer normalizer(*norm, record, plan.bounds);
  const View stage = channels_last_stage(y, scratch);
  const auto kept_or = [&](View otherwise, Slot slot) {
    return record.recording() ? record.keep(slot, otherwise.shape(), Layout::channels_last) : otherwise;
  };
  const View z = kept_or(pool != nullptr ? unkept_z : stage, kZ);
  const View pooled = pool != nullptr ? kept_or(stage, kPooled) : z;
  const PartialSums moments(plan.convolver.chunks(), 2 * plan.channels);
  plan.convolver.forward(x, z, {bias}, [&](const Chunk& chunk, View part) {
    if (normalizer.uses_batch()) kernels::add_moments(part.data(), plan.matrix(part), moments.start(chunk.number));
    if (pool != nullptr) pool_chunk(plan, chunk, part, chunk.of(pooled), argmax);
  });
  const kernels::Affine affine =
      normalizer.prepare(normalizer.uses_batch() ? moments.total() : nullptr, plan.matrix(z).rows,
                         record.keep_or(state_scratch, kNormState, Normalizer::kState * plan.channels));
  kernels::apply_affine(pooled.data(), plan.matrix(pooled), affine, stage.data());
  unstage(stage, y);
}

void ConvBlock::backward(const Backward& pass, Record& record) const {
  const Plan plan(*this, pass.x.shape());
  Scratch dy_scratch, correction_scratch;
  ConstView dy = pass.dy;
  ConstView z, pooled;
  kernels::Affine affine{};
  Normalizer::Correction correction;
  if (norm != nullptr) {
    const Normalizer normalizer(*norm, record, plan.bounds);
    dy = as_channels_last(dy, dy_scratch);
    z = {record.kept(kZ), plan.z_shape, Layout::channels_last};
    pooled = pool != nullptr ? ConstView(record.kept(kPooled), dy.shape(), Layout::channels_last) : z;
    affine = normalizer.affine(record.kept(kNormState));
    correction = normalizer.backward(pooled.data(), dy.data(), plan.matrix(dy).rows, plan.matrix(z).rows,
                                     record.kept(kNormState), correction_scratch);
  }

  // The gradient of a chunk of `pooled`: dy, back through the rectifier and the BatchNorm.
  const auto pooled_gradient = [&](const Chunk& chunk, Scratch& scratch) -> ConstView {
    if (norm == nullptr && rectifier == nullptr) return as_channels_last(chunk.of(dy), scratch);
    Scratch dy_copy, y_copy;
    const ConstView part = as_channels_last(chunk.of(dy), dy_copy);
    const View result(scratch.reserve(part.size()), part.shape(), Layout::channels_last);
    if (norm != nullptr) {  // with pooling, the correction is added below, since it reaches every cell
      kernels::affine_gradient(chunk.of(pooled).data(), part.data(), plan.matrix(part), affine,
                               pool == nullptr ? correction.slope : nullptr, correction.offset, result.data());
    } else {
      kernels::clamp_gradient(as_channels_last(chunk.of(pass.y), y_copy).data(), part.data(), result.data(),
                              result.size(), plan.bounds);
    }
    return result;
  };

  const auto unpooled_gradient = [&](const Chunk& chunk, Scratch& scratch) -> ConstView {
    const Shape shape = plan.z_shape.with(0, chunk.count);
    const View dz(scratch.reserve(shape.elements()), shape, Layout::channels_last);
    const bool corrected = correction.slope != nullptr;
    if (corrected) {
      kernels::apply_affine(chunk.of(z).data(), plan.matrix(dz), {affine.mean, correction.slope, correction.offset},
                            dz.data());
    }
    Scratch pooled_scratch;
    kernels::max_pool_gradient(plan.pooling(chunk), pooled_gradient(chunk, pooled_scratch).data(),
                               record.kept<kernels::Argmax>(kArgmax) + plan.pooled_offset(chunk), dz.data(), corrected);
    return dz;
  };

  const bool learns_bias = conv.has_bias() && conv.bias().trainable();
  const bool learns_weight = conv.weight().trainable();
  if (!pass.dx && !learns_weight && !learns_bias) return;
  const PartialSums bias_sums(learns_bias ? plan.convolver.chunks() : 0, plan.channels);
  const auto z_gradient = [&](const Chunk& chunk, Scratch& scratch) {
    const ConstView dz = pool != nullptr ? unpooled_gradient(chunk, scratch) : pooled_gradient(chunk, scratch);
    if (learns_bias) kernels::add_sums(dz.data(), plan.matrix(dz), bias_sums.start(chunk.number));
    return dz;
  };
  plan.convolver.backward(pass.x, z_gradient, pass.dx, learns_weight ? record.gradient(conv.weight()) : View());
  if (learns_bias) add_to(bias_sums.total(), record.gradient(conv.bias()));
}

}  // namespace minicnn::detail
