#include <minicnn/layers/batch_norm.hpp>

#include <minicnn/framework/base/detail/denormals.hpp>
#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/layers/detail/normalizer.hpp>

namespace minicnn {

BatchNorm::BatchNorm(Index channels, const BatchNormOptions& options) : channels_(channels), options_(options) {
  if (channels < 1) fail("BatchNorm: expected at least 1 channel, got {}", channels);
  if (!(options.epsilon >= 0 && options.momentum >= 0 && options.momentum <= 1)) {
    fail("BatchNorm: expected an epsilon of at least 0 and a momentum from 0 to 1, got {} and {}", options.epsilon,
         options.momentum);
  }
  if (options.affine) {
    add_parameter("weight", filled({channels}, 1));
    add_parameter("bias", filled({channels}, 0));
  }
  add_parameter("running_mean", Parameter(filled({channels}, 0), Parameter::Kind::statistic));
  add_parameter("running_var", Parameter(filled({channels}, 1), Parameter::Kind::statistic));
  add_parameter("num_batches_tracked", Parameter(filled({}, 0), Parameter::Kind::counter));
}

BatchNorm BatchNorm::from_config(const Config& config) {
  return BatchNorm(config.get<Index>("channels"), {.epsilon = static_cast<float>(config.get<double>("epsilon")),
                                                   .momentum = static_cast<float>(config.get<double>("momentum")),
                                                   .affine = config.get<bool>("affine")});
}

Config BatchNorm::config() const {
  return {"BatchNorm",
          {{"channels", channels_},
           {"epsilon", double{options_.epsilon}},
           {"momentum", double{options_.momentum}},
           {"affine", options_.affine}}};
}

std::string BatchNorm::describe() const { return fmt::format("BatchNorm {}", channels_); }

Traits BatchNorm::traits() const {
  return {.needs_output = false, .can_skip_dx = true, .layouts = Layouts::channels_last, .per_sample = true};
}

Shape BatchNorm::infer_shape(const Shape& input) const {
  if (input.rank() < 2 || input[1] != channels_) fail("expected a batch (N, {}, ...), got {}", channels_, input);
  return input;
}

void BatchNorm::compute(ConstView x, View y, Record& record) const {
  const detail::FlushDenormals flush;
  const detail::Normalizer normalizer(*this, record);
  const kernels::Matrix size{x.size() / channels_, channels_};
  Scratch moment_scratch, state_scratch;
  auto* const moments = moment_scratch.reserve<double>(2 * channels_);
  if (normalizer.uses_batch()) {
    detail::sum_rows(size, moments, [&](Index first, kernels::Matrix part, double* sums) {
      kernels::add_moments(x.data() + first * channels_, part, sums);
    });
  }
  float* const state = record.keep_or(state_scratch, 0, detail::Normalizer::kState * channels_);
  kernels::apply_affine(x.data(), size, normalizer.prepare(moments, size.rows, state), y.data());
}

void BatchNorm::compute_gradients(const Backward& pass, Record& record) const {
  const detail::FlushDenormals flush;
  const detail::Normalizer normalizer(*this, record);
  const kernels::Matrix size{pass.x.size() / channels_, channels_};
  Scratch scratch;
  const auto [slope, offset] =
      normalizer.backward(pass.x.data(), pass.dy.data(), size.rows, size.rows, record.kept(0), scratch);
  if (!pass.dx) return;
  kernels::affine_gradient(pass.x.data(), pass.dy.data(), size, normalizer.affine(record.kept(0)), slope, offset,
                           pass.dx.data());
}

}  // namespace minicnn
