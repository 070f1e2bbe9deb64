#include <minicnn/layers/detail/convolver.hpp>

#include <minicnn/framework/base/threads.hpp>

#include <atomic>
#include <bit>

namespace minicnn::detail {
namespace {

using kernels::ConvAlgorithm;
using kernels::Direction;

// Enough images to fill part of L2, and to give the matrix product enough rows to repay reading the weights.
Index images_per_chunk(const kernels::ConvShape& shape, const ConvAlgorithm& algorithm, Index images) {
  constexpr Index kChunkFloats = 16384;
  constexpr Index kLeastRows = 64;
  const Index floats = shape.in_channels * shape.sweep.inputs() + shape.out_channels * shape.sweep.outputs();
  const Index wanted = std::max(kChunkFloats / floats, divide_up(kLeastRows, algorithm.rows_per_image(shape)));
  // A power of two of chunks, where there are few, shares out evenly.
  const auto chunks = static_cast<std::size_t>(divide_up(images, wanted));
  return divide_up(images, static_cast<Index>(chunks < 16 ? std::bit_floor(chunks) : chunks));
}

}  // namespace

ConstView as_channels_last(ConstView view, Scratch& scratch) {
  if (view.lies_as(Layout::channels_last)) return {view.data(), view.shape(), Layout::channels_last};
  const View reordered(scratch.reserve(view.size()), view.shape(), Layout::channels_last);
  copy(view, reordered);
  return reordered;
}

View channels_last_stage(View target, Scratch& scratch) {
  const bool direct = target && target.lies_as(Layout::channels_last);
  return {direct ? target.data() : scratch.reserve(target.size()), target.shape(), Layout::channels_last};
}

void unstage(ConstView stage, View target) {
  if (target && target.data() != stage.data()) copy(stage, target);
}

Convolver::Convolver(const kernels::ConvShape& shape, const Parameter& weight, Index images,
                     const kernels::Affine* prologue)
    : shape_(shape),
      weight_(weight),
      prologue_(prologue),
      images_(images),
      algorithm_(ConvAlgorithm::fastest(shape, images)),
      chunk_(images == 1 ? 1 : images_per_chunk(shape, algorithm_, images)) {}

const float* Convolver::packed(const ConvAlgorithm& algorithm, Direction direction, Scratch& scratch) const {
  const int form = 2 * algorithm.number() + (direction == Direction::forward ? 0 : 1);
  return weight_.packed(form, algorithm.packed_size(shape_, direction), scratch,
                        [&](float* to) { algorithm.pack(shape_, direction, weight_.data(), to); });
}

ConstView Convolver::input(ConstView x, Scratch& scratch) const {
  if (prologue_ == nullptr) return as_channels_last(x, scratch);
  const View mapped(scratch.reserve(x.size()), x.shape(), Layout::channels_last);
  kernels::apply_affine(x.data(), {x.size() / shape_.in_channels, shape_.in_channels}, *prologue_, mapped.data());
  return mapped;
}

kernels::Images Convolver::readable(const ConvAlgorithm& algorithm, ConstView x, Scratch& scratch) const {
  const ConstView images = prologue_ == nullptr && algorithm.reads_row_major(shape_) ? x : input(x, scratch);
  return {images.data(), images.shape()[0], images.layout()};
}

bool Convolver::forward_planar(ConstView x, View y, kernels::Epilogue epilogue) const {
  const bool pays = &algorithm_ != &ConvAlgorithm::winograd() && prologue_ == nullptr && x.lies_as(Layout::row_major) &&
                    y.layout() == Layout::row_major && kernels::planar_pays(shape_);
  if (pays)
    kernels::convolve_planar(shape_, weight_.data(), {x.data(), images_, Layout::row_major}, y.data(), epilogue);
  return pays;
}

void Convolver::forward(ConstView x, View z, kernels::Epilogue epilogue, ChunkSink then) const {
  for (const ConvAlgorithm* algorithm : {&algorithm_, &ConvAlgorithm::direct()}) {
    Scratch weight_scratch;
    const float* const weights = packed(*algorithm, Direction::forward, weight_scratch);
    std::atomic<bool> finite = true;
    parallel_tasks(chunks(), [&](Index number) {
      const Chunk part = chunk(number);
      Scratch x_scratch, z_scratch;
      const View stage = channels_last_stage(part.of(z), z_scratch);
      if (!algorithm->forward(shape_, weights, readable(*algorithm, part.of(x), x_scratch), stage.data(),
                              epilogue.from(part.first * z.shape().elements_from(1)))) {
        finite = false;
      }
      then(part, stage);
      unstage(stage, part.of(z));
    });
    if (finite) return;
  }
}

void Convolver::backward(ConstView x, ChunkSource dz, View dx, View weight_gradient, ChunkSink then) const {
  if (!try_backward(algorithm_, x, dz, dx, weight_gradient, then)) {
    try_backward(ConvAlgorithm::direct(), x, dz, dx, weight_gradient, then);
  }
}

bool Convolver::try_backward(const ConvAlgorithm& algorithm, ConstView x, ChunkSource dz, View dx, View weight_gradient,
                             ChunkSink then) const {
  // Chunks are summed in teams, each into its own copy of the gradient. A team must be long enough to repay
  // adding that copy to the others.
  constexpr Index kMostTeams = 16;
  constexpr Index kRowsPerTeam = 512;
  constexpr Index kMostFloats = Index{1} << 24;
  const Index size = weight_gradient ? algorithm.sums_size(shape_) : 1;
  const Index worthwhile = std::min(images_ * algorithm.rows_per_image(shape_) / kRowsPerTeam, kMostFloats / size);
  const auto most = static_cast<std::size_t>(std::min(chunks(), std::clamp<Index>(worthwhile, 2, kMostTeams)));
  const Index teams = weight_gradient ? static_cast<Index>(std::bit_floor(most)) : chunks();

  Scratch weight_scratch, sum_scratch, gradient_scratch;
  const float* const weights = dx ? packed(algorithm, Direction::backward, weight_scratch) : nullptr;
  float* const sums = sum_scratch.reserve(teams * size);
  std::atomic<bool> finite = true;
  parallel_tasks(teams, [&](Index team) {
    const Index begin = chunks() * team / teams;
    for (Index number = begin; number < chunks() * (team + 1) / teams; ++number) {
      const Chunk part = chunk(number);
      Scratch dz_scratch, x_scratch, dx_scratch;
      const View stage = dx ? channels_last_stage(part.of(dx), dx_scratch) : View();
      const kernels::Gradients pass{
          .x = weight_gradient ? readable(algorithm, part.of(x), x_scratch) : kernels::Images{},
          .dy = {dz(part, dz_scratch).data(), part.count},
          .dx = stage.data(),
          .sums = weight_gradient ? sums + team * size : nullptr,
          .accumulate = number > begin};
      if (!algorithm.backward(shape_, weights, pass)) finite = false;
      if (!dx) continue;
      then(part, stage);
      unstage(stage, part.of(dx));
    }
  });
  if (!weight_gradient || !finite) return finite;

  constexpr Index kSlice = 2048;
  parallel_for(divide_up(size, kSlice), teams * kSlice, [&](Index begin, Index end) {
    for (Index at = begin * kSlice; at < end * kSlice; at += kSlice) {
      for (Index team = 1; team < teams; ++team) {
        kernels::add(sums + at, sums + team * size + at, sums + at, std::min(kSlice, size - at));
      }
    }
  });
  const View unpacked(gradient_scratch.reserve(weight_gradient.size()), weight_gradient.shape());
  if (!algorithm.unpack_sums(shape_, sums, unpacked.data())) return false;
  add_to(unpacked, weight_gradient);
  return true;
}

}  // namespace minicnn::detail
