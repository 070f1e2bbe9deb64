#include <minicnn/layers/linear.hpp>

#include <minicnn/framework/base/detail/denormals.hpp>
#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/kernels/channels.hpp>
#include <minicnn/framework/kernels/gemm.hpp>
#include <minicnn/layers/detail/sums.hpp>

namespace minicnn {

Linear::Linear(Index in_features, Index out_features, const LinearOptions& options)
    : in_features_(in_features), out_features_(out_features) {
  if (in_features < 1 || out_features < 1) {
    fail("Linear: expected at least 1 feature in and out, got {} -> {}", in_features, out_features);
  }
  add_random_weights({out_features, in_features}, options.bias ? out_features : 0);
}

Linear Linear::from_config(const Config& config) {
  return {config.get<Index>("in_features"), config.get<Index>("out_features"), {.bias = config.get<bool>("bias")}};
}

Config Linear::config() const {
  return {"Linear", {{"in_features", in_features_}, {"out_features", out_features_}, {"bias", has_bias()}}};
}

std::string Linear::describe() const {
  return fmt::format("Linear {} -> {}{}", in_features_, out_features_, has_bias() ? "" : ", no bias");
}

Traits Linear::traits() const {
  return {.needs_output = false, .can_skip_dx = true, .per_sample = true, .sample_rank = 1};
}

Shape Linear::infer_shape(const Shape& input) const {
  if (input.rank() < 1 || input[-1] != in_features_) fail("expected {} features, got {}", in_features_, input);
  return input.with(-1, out_features_);
}

void Linear::compute(ConstView x, View y, Record& /*record*/) const {
  const detail::FlushDenormals flush;
  Scratch scratch;
  const float* const packed =
      weight().packed(0, kernels::packed_size(in_features_, out_features_), scratch,
                      [&](float* to) { kernels::pack_transposed(weight().data(), to, in_features_, out_features_); });
  kernels::multiply({.m = x.size() / in_features_,
                     .n = out_features_,
                     .k = in_features_,
                     .a = x.data(),
                     .a_rows = {in_features_},
                     .b = packed,
                     .b_panel = in_features_ * kernels::kPanel,
                     .c = y.data(),
                     .c_rows = {out_features_},
                     .epilogue = {.bias = has_bias() ? bias().data() : nullptr}});
}

void Linear::compute_gradients(const Backward& pass, Record& record) const {
  const detail::FlushDenormals flush;
  const Index rows = pass.x.size() / in_features_;
  if (pass.dx) {  // dx = dy weight
    kernels::multiply({.m = rows,
                       .n = in_features_,
                       .k = out_features_,
                       .a = pass.dy.data(),
                       .a_rows = {out_features_},
                       .b = weight().data(),
                       .b_row = in_features_,
                       .c = pass.dx.data(),
                       .c_rows = {in_features_}});
  }
  if (weight().trainable()) {  // dweight += dy^T x
    kernels::multiply({.m = out_features_,
                       .n = in_features_,
                       .k = rows,
                       .a = pass.dy.data(),
                       .a_depth = {out_features_},
                       .b = pass.x.data(),
                       .b_row = in_features_,
                       .c = record.gradient(weight()).data(),
                       .c_rows = {in_features_},
                       .accumulate = true});
  }
  if (has_bias()) {
    const detail::PartialSums sums(1, out_features_);
    kernels::add_sums(pass.dy.data(), {rows, out_features_}, sums.start(0));
    detail::add_to(sums.total(), record.gradient(bias()));
  }
}

}  // namespace minicnn
