#include <minicnn/layers/detail/conv_block.hpp>

#include <minicnn/framework/kernels/pooling.hpp>
#include <minicnn/layers/detail/convolver.hpp>
#include <minicnn/layers/detail/normalizer.hpp>
#include <minicnn/layers/detail/pointwise_max.hpp>
#include <minicnn/layers/detail/sums.hpp>

namespace minicnn::detail {
namespace {

// z is the convolution's output, and `pooled` is z after pooling, before anything else.
enum Slot : std::uint8_t { kArgmax, kNormState, kZ, kPooled, kHandedSums };

// What forward and backward both work out from a block and its input.
struct Plan {
  Plan(const ConvBlock& block, const Shape& input)
      : channels(block.conv.out_channels()),
        shape{block.conv.in_channels(), channels, block.conv.groups(), block.conv.window().over(input)},
        convolver(shape, block.conv.weight(), input[0], block.from != nullptr ? &block.from->affine : nullptr),
        z_shape{input[0], channels, shape.sweep.rows.output, shape.sweep.columns.output},
        windows(block.pool != nullptr ? block.pool->sweep(z_shape) : Sweep{}),
        pools(block.pool != nullptr),
        pointwise_max(pools && PointwiseMax::pays(shape, windows)),
        bias(block.conv.has_bias() ? block.conv.bias().data() : nullptr),
        bounds(block.rectifier != nullptr ? kernels::Bounds{0, block.rectifier->ceiling()} : kernels::Bounds{}) {}

  kernels::Pooling pooling(const Chunk& chunk) const { return {chunk.count, channels, Layout::channels_last, windows}; }
  Index pooled_offset(const Chunk& chunk) const { return chunk.first * channels * windows.outputs(); }

  Index channels;
  kernels::ConvShape shape;
  Convolver convolver;
  Shape z_shape;
  Sweep windows;
  bool pools;
  bool pointwise_max;
  const float* bias;
  kernels::Bounds bounds;
};

kernels::Matrix as_matrix(ConstView view) { return {view.size() / view.shape()[1], view.shape()[1]}; }

// z, `argmax` and `moments` are filled if they have memory.
void convolve_and_pool(const Plan& plan, const Parameter& weight, ConstView x, View z, View pooled,
                       kernels::Argmax* argmax, const PartialSums* moments, const kernels::Bounds* bounds) {
  const auto rectify = [&](View values) {
    if (bounds != nullptr) kernels::clamp(values.data(), values.data(), values.size(), *bounds);
  };
  if (plan.pointwise_max) {
    Scratch scratch;
    PointwiseMax(plan.convolver.input(x, scratch), weight).forward(plan.bias, pooled.data(), argmax, moments);
    return rectify(pooled);
  }
  plan.convolver.forward(x, z, {plan.bias}, [&](const Chunk& chunk, ConstView part) {
    if (moments != nullptr) kernels::add_moments(part.data(), as_matrix(part), moments->start(chunk.number));
    if (!plan.pools) return;
    Scratch scratch;
    const View stage = channels_last_stage(chunk.of(pooled), scratch);
    kernels::max_pool(plan.pooling(chunk), {part.data(), stage.data()},
                      argmax != nullptr ? argmax + plan.pooled_offset(chunk) : nullptr);
    rectify(stage);
    unstage(stage, chunk.of(pooled));
  });
}

// The way back from dy to dz, a chunk at a time.
class ZGradient {
 public:
  ZGradient(const ConvBlock& block, const Plan& plan, const Backward& pass, Record& record)
      : block_(block),
        plan_(plan),
        y_(pass.y),
        dy_(pass.dy),
        argmax_(plan.pools ? record.kept<kernels::Argmax>(kArgmax) : nullptr) {
    if (block.norm == nullptr) return;
    const Normalizer normalizer(*block.norm, record, plan.bounds);
    dy_ = as_channels_last(dy_, dy_scratch_);
    const float* const pooled = block.to != nullptr ? y_.data() : record.kept(kPooled);
    pooled_ = {pooled, dy_.shape(), Layout::channels_last};
    z_ = {!plan.pools ? pooled : plan.pointwise_max ? nullptr : record.kept(kZ), plan.z_shape, Layout::channels_last};
    affine_ = normalizer.affine(record.kept(kNormState));
    correction_ =
        normalizer.backward(pooled, dy_.data(), as_matrix(dy_).rows, as_matrix(z_).rows, record.kept(kNormState),
                            correction_scratch_, block.to != nullptr ? block.to->gradient_sums : nullptr);
  }

  Normalizer::Correction correction() const { return correction_; }
  const kernels::Argmax* argmax() const { return argmax_; }

  // dy, back through the rectifier and the BatchNorm. With pooling it lacks the correction, which reaches every cell.
  ConstView of_pooled(const Chunk& chunk, Scratch& scratch) const {
    if (block_.norm == nullptr && block_.rectifier == nullptr) return as_channels_last(chunk.of(dy_), scratch);
    Scratch dy_copy, y_copy;
    const ConstView dy = as_channels_last(chunk.of(dy_), dy_copy);
    const View result(scratch.reserve(dy.size()), dy.shape(), Layout::channels_last);
    if (block_.norm != nullptr) {
      kernels::affine_gradient(chunk.of(pooled_).data(), dy.data(), as_matrix(dy), affine_,
                               plan_.pools ? nullptr : correction_.slope, correction_.offset, result.data());
    } else {
      kernels::clamp_gradient(as_channels_last(chunk.of(y_), y_copy).data(), dy.data(), result.data(), result.size(),
                              plan_.bounds);
    }
    return result;
  }

  ConstView of_z(const Chunk& chunk, Scratch& scratch) const {
    if (!plan_.pools) return of_pooled(chunk, scratch);
    const Shape shape = plan_.z_shape.with(0, chunk.count);
    const View dz(scratch.reserve(shape.elements()), shape, Layout::channels_last);
    const bool corrected = correction_.slope != nullptr;
    if (corrected) {
      kernels::apply_affine(chunk.of(z_).data(), as_matrix(dz), {affine_.mean, correction_.slope, correction_.offset},
                            dz.data());
    }
    Scratch pooled_scratch;
    kernels::max_pool_gradient(plan_.pooling(chunk), of_pooled(chunk, pooled_scratch).data(),
                               argmax_ + plan_.pooled_offset(chunk), dz.data(), corrected);
    return dz;
  }

 private:
  Scratch dy_scratch_, correction_scratch_;
  const ConvBlock& block_;
  const Plan& plan_;
  ConstView y_, dy_, z_, pooled_;
  const kernels::Argmax* argmax_;
  kernels::Affine affine_{};
  Normalizer::Correction correction_;
};

}  // namespace

Traits ConvBlock::traits() const {
  return {.needs_output = to != nullptr || (rectifier != nullptr && norm == nullptr),
          .can_skip_dx = true,
          .layouts = Layouts::any,
          .per_sample = true,
          .sample_rank = 3};
}

void ConvBlock::forward(ConstView x, View y, Record& record) const {
  const Plan plan(*this, x.shape());
  if (norm == nullptr && pool == nullptr) {
    if (addend == nullptr && plan.convolver.forward_planar(x, y, {plan.bias, plan.bounds})) return;
    return plan.convolver.forward(x, y, {plan.bias, plan.bounds, addend}, kIgnoreChunks);
  }

  auto* const argmax = plan.pools && record.recording() ? record.keep<kernels::Argmax>(kArgmax, y.size()) : nullptr;
  const View unkept_z(nullptr, plan.z_shape);
  if (norm == nullptr) {
    return convolve_and_pool(plan, conv.weight(), x, unkept_z, y, argmax, nullptr,
                             rectifier != nullptr ? &plan.bounds : nullptr);
  }

  // The statistics need the whole batch, so normalising is a second pass. Without backward, it is done in place.
  const Normalizer normalizer(*norm, record, plan.bounds);
  Scratch scratch, state_scratch;
  const View stage = channels_last_stage(y, scratch);
  const View pooled =
      record.recording() && to == nullptr ? record.keep(kPooled, y.shape(), Layout::channels_last) : stage;
  View z = plan.pools ? unkept_z : pooled.reshaped(plan.z_shape);
  if (record.recording() && plan.pools && !plan.pointwise_max) z = record.keep(kZ, plan.z_shape, Layout::channels_last);
  const PartialSums moments(plan.pointwise_max ? x.shape()[0] : plan.convolver.chunks(), 2 * plan.channels);
  convolve_and_pool(plan, conv.weight(), x, z, pooled, argmax, normalizer.uses_batch() ? &moments : nullptr, nullptr);
  const kernels::Affine affine =
      normalizer.prepare(normalizer.uses_batch() ? moments.total() : nullptr, as_matrix(z).rows,
                         record.keep_or(state_scratch, kNormState, Normalizer::kState * plan.channels));
  if (to != nullptr) {
    *to = {affine};
    return;
  }
  kernels::apply_affine(pooled.data(), as_matrix(pooled), affine, stage.data());
  unstage(stage, y);
}

void ConvBlock::backward(const Backward& pass, Record& record) const {
  const Plan plan(*this, pass.x.shape());
  const ZGradient gradient(*this, plan, pass, record);
  const bool learns_bias = conv.has_bias() && conv.bias().trainable();
  const View weight_gradient = conv.weight().trainable() ? record.gradient(conv.weight()) : View();
  if (!pass.dx && !weight_gradient && !learns_bias) return;

  const Index parts = plan.pointwise_max ? 1 : plan.convolver.chunks();
  const PartialSums bias_sums(learns_bias ? parts : 0, plan.channels);
  const auto summed = [&](const Chunk& chunk, ConstView dz) {
    if (learns_bias) kernels::add_sums(dz.data(), as_matrix(dz), bias_sums.start(chunk.number));
    return dz;
  };
  if (plan.pointwise_max) {
    Scratch x_scratch, dy_scratch, dx_scratch;
    const Chunk batch{0, 0, pass.x.shape()[0]};
    const View dx = pass.dx ? channels_last_stage(pass.dx, dx_scratch) : View();
    PointwiseMax(plan.convolver.input(pass.x, x_scratch), conv.weight())
        .backward(summed(batch, gradient.of_pooled(batch, dy_scratch)).data(), gradient.argmax(), gradient.correction(),
                  dx, weight_gradient);
    unstage(dx, pass.dx);
    if (gradient.correction().slope != nullptr) return;  // the batch's mean takes a bias away again
  } else {
    const bool hands_back = from != nullptr && pass.dx;
    const PartialSums handed(hands_back ? parts : 0, 2 * conv.in_channels());
    plan.convolver.backward(
        pass.x, [&](const Chunk& chunk, Scratch& scratch) { return summed(chunk, gradient.of_z(chunk, scratch)); },
        pass.dx, weight_gradient,
        [&](const Chunk& chunk, ConstView dx) {
          if (!hands_back) return;
          kernels::add_gradient_sums(chunk.of(pass.x).data(), dx.data(), as_matrix(dx), from->affine,
                                     handed.start(chunk.number));
        });
    if (hands_back) {
      auto* const kept = record.keep<double>(kHandedSums, 2 * conv.in_channels());
      std::copy_n(handed.total(), 2 * conv.in_channels(), kept);
      from->gradient_sums = kept;
    }
  }
  if (learns_bias) add_to(bias_sums.total(), record.gradient(conv.bias()));
}

}  // namespace minicnn::detail
