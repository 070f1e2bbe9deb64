#include <minicnn/layers/dropout.hpp>

#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/kernels/activations.hpp>

namespace minicnn {

Dropout::Dropout(float probability) : probability_(probability) {
  if (!(probability >= 0 && probability <= 1)) fail("Dropout: expected a probability from 0 to 1, got {}", probability);
}

Dropout Dropout::from_config(const Config& config) {
  return Dropout(static_cast<float>(config.get<double>("probability")));
}

std::string Dropout::describe() const { return fmt::format("Dropout {:g}", probability_); }

// Only the mask's key is kept: making the mask again is quicker than reading it.
void Dropout::compute(ConstView x, View y, Record& record) const {
  if (record.training()) *record.keep<std::uint64_t>(0, 1) = record.random().next();
  apply_mask(x, y, record);
}

void Dropout::compute_gradients(const Backward& pass, Record& record) const { apply_mask(pass.dy, pass.dx, record); }

void Dropout::apply_mask(ConstView from, View to, const Record& record) const {
  if (!record.training()) return copy(from, to);
  const Shape& shape = from.shape();
  const std::uint64_t key = *record.kept<std::uint64_t>(0);
  kernels::drop(from.lies_as(Layout::row_major)
                    ? kernels::Dropout{1, 1, from.size(), probability_, key}
                    : kernels::Dropout{shape[0], shape.elements_from(2), shape[1], probability_, key},
                from.data(), to.data());
}

}  // namespace minicnn
