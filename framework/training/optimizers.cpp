#include <minicnn/framework/training/optimizers.hpp>

#include <minicnn/framework/base/detail/denormals.hpp>
#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/detail/fail.hpp>
#include <minicnn/framework/kernels/arrays.hpp>
#include <minicnn/framework/kernels/updates.hpp>

#include <cmath>
#include <numeric>

namespace minicnn {
namespace {

constexpr Index kPieceSize = 4096;
constexpr Index kCountDigit = Index{1} << 24;  // floats count exactly up to here, so `steps` has two digits

void expect_setting(std::string_view name, double value, double below = std::numeric_limits<double>::infinity()) {
  if (!(value >= 0 && value < below)) fail("optimizer: expected {} in [0, {}), got {}", name, below, value);
}

// One parallel region for all parameters, however many and small they are.
template <class Pieces, class Visit>
void for_each_piece(const Pieces& pieces, const Visit& visit) {
  Index elements = 0;
  for (const auto& piece : pieces) elements += piece.count;
  parallel_for(elements, 2, [&](Index begin, Index end) {
    Index start = 0;
    for (Index i = 0; start < end; start += pieces[i++].count) {
      if (start >= begin) visit(pieces[i], i);
    }
  });
}

}  // namespace

Optimizer::~Optimizer() = default;

Optimizer::Optimizer(const std::vector<Parameter>& parameters, double learning_rate, std::vector<std::string> memories)
    : memory_names_(std::move(memories)), steps_(filled({2}, 0), Parameter::Kind::counter) {
  set_learning_rate(learning_rate);
  if (parameters.empty()) fail("optimizer: expected at least one parameter, got none");
  if (memory_names_.size() > 2) fail("optimizer: expected at most 2 memories, got {}", memory_names_.size());
  for (const Parameter& parameter : parameters) {
    if (std::ranges::find(slots_, parameter, &Slot::weights) != slots_.end()) continue;
    Slot slot{parameter, Parameter(filled({1}, 0), Parameter::Kind::counter), {}};
    while (slot.memories.size() < memory_names_.size()) {
      slot.memories.emplace_back(filled(parameter.shape(), 0), Parameter::Kind::statistic);
    }
    slots_.push_back(std::move(slot));
  }
}

void Optimizer::set_learning_rate(double rate) {
  expect_setting("a learning rate", rate);
  learning_rate_ = rate;
}

void Optimizer::follow(Schedule schedule, Index epochs, Index steps_per_epoch) {
  if (epochs < 1 || steps_per_epoch < 1 || epochs > kCountDigit * kCountDigit / steps_per_epoch) {
    fail("optimizer: expected a schedule of 1 to 2^48 steps, got {} epochs of {}", epochs, steps_per_epoch);
  }
  schedule_ = std::move(schedule);
  run_ = {0, epochs * steps_per_epoch, steps_per_epoch};
}

Index Optimizer::steps() const {
  const float* const digits = steps_.data();
  for (const float digit : {digits[0], digits[1]}) expect_setting("the digits of its step count", digit, kCountDigit);
  return static_cast<Index>(digits[0]) * kCountDigit + static_cast<Index>(digits[1]);
}

Pace Optimizer::pace() const { return schedule_ ? schedule_({steps(), run_.steps, run_.steps_per_epoch}) : Pace{}; }

std::vector<NamedParameter> Optimizer::state() const {
  std::vector<NamedParameter> all{{"steps", steps_}};
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    all.push_back({fmt::format("{}.step", i), slots_[i].step});
    for (std::size_t m = 0; m < memory_names_.size(); ++m) {
      all.push_back({fmt::format("{}.{}", i, memory_names_[m]), slots_[i].memories[m]});
    }
  }
  return all;
}

// Cuts the pending gradients into pieces whose bounds depend on the shapes alone. To update, it also counts the
// step, and fills in the weights and memories.
void Optimizer::cut_pieces(Context& context, bool to_update) {
  pieces_.clear();
  for (const Slot& slot : slots_) {
    const View gradient = context.pending_gradient(slot.weights);
    if (!gradient) continue;
    float* const weights = to_update ? slot.weights.edit().data() : nullptr;
    if (to_update) ++slot.step.edit()[0];
    for (Index first = 0; first < gradient.size(); first += kPieceSize) {
      Piece piece{nullptr, &gradient[first], {}, std::min(kPieceSize, gradient.size() - first), *slot.step.data()};
      if (to_update) {
        piece.weights = weights + first;
        for (std::size_t m = 0; m < slot.memories.size(); ++m) piece.memories[m] = &slot.memories[m].edit()[first];
      }
      pieces_.push_back(piece);
    }
  }
}

void Optimizer::step(Context& context) {
  const Pace now = pace();
  const double rate = learning_rate_ * now.rate_factor;
  expect_setting("a scheduled learning rate", rate);
  expect_setting("a scheduled momentum", now.momentum.value_or(0), 1);
  cut_pieces(context, true);
  const detail::FlushDenormals flush;
  for_each_piece(pieces_, [&](const Piece& piece, Index /*number*/) { update(piece, rate, now.momentum); });
  for (const Slot& slot : slots_) context.clear_gradient(slot.weights);
  context.apply_statistics();
  const Index taken = steps() + 1;
  const Index high = taken / kCountDigit, low = taken % kCountDigit;
  std::ranges::copy(std::array{static_cast<float>(high), static_cast<float>(low)}, steps_.edit().data());
}

float Optimizer::clip_gradient_norm(Context& context, float limit) {
  if (!(limit > 0)) fail("clip_gradient_norm: expected a limit above 0, got {}", limit);
  cut_pieces(context, false);
  const detail::FlushDenormals flush;
  Scratch scratch;
  auto* const sums = scratch.reserve<double>(std::ssize(pieces_));
  for_each_piece(pieces_, [&](const Piece& piece, Index number) {
    sums[number] = kernels::sum_of_squares(piece.gradient, piece.count);
  });
  const auto norm = static_cast<float>(std::sqrt(std::accumulate(sums, sums + pieces_.size(), 0.0)));
  if (const float factor = limit / (norm + 1e-6F); factor < 1) {
    for_each_piece(pieces_, [&](const Piece& piece, Index /*number*/) {
      kernels::scale_in_place(piece.gradient, piece.count, factor);
    });
  }
  return norm;
}

void Optimizer::clip_gradient_values(Context& context, float limit) {
  if (!(limit > 0)) fail("clip_gradient_values: expected a limit above 0, got {}", limit);
  cut_pieces(context, false);
  for_each_piece(pieces_, [&](const Piece& piece, Index /*number*/) {
    kernels::clamp(piece.gradient, piece.gradient, piece.count, {-limit, limit});
  });
}

SGD::SGD(const std::vector<Parameter>& parameters, const SgdOptions& options)
    : Optimizer(parameters, options.learning_rate,
                std::vector<std::string>(options.momentum > 0 ? 1 : 0, "momentum_buffer")),
      options_(options) {
  expect_setting("a momentum", options.momentum);
  expect_setting("a weight decay", options.weight_decay);
  if (options.nesterov && options.momentum == 0) fail("SGD: expected a momentum above 0 with nesterov, got 0");
}

void SGD::update(const Piece& piece, double rate, std::optional<double> momentum) const {
  kernels::sgd_update(piece.weights, piece.gradient, piece.memories[0], piece.count,
                      {.rate = static_cast<float>(rate),
                       .momentum = static_cast<float>(momentum.value_or(options_.momentum)),
                       .decay = static_cast<float>(options_.weight_decay),
                       .nesterov = options_.nesterov});
}

Adam::Adam(const std::vector<Parameter>& parameters, const AdamOptions& options, bool decoupled)
    : Optimizer(parameters, options.learning_rate, {"exp_avg", "exp_avg_sq"}),
      options_(options),
      decay_(options.weight_decay.value_or(decoupled ? 0.01 : 0)),
      decoupled_(decoupled) {
  expect_setting("beta1", options.beta1, 1);
  expect_setting("beta2", options.beta2, 1);
  expect_setting("an epsilon", options.epsilon);
  expect_setting("a weight decay", decay_);
}

void Adam::update(const Piece& piece, double rate, std::optional<double> momentum) const {
  const double beta1 = momentum.value_or(options_.beta1);
  kernels::adam_update(piece.weights, piece.gradient, piece.memories[0], piece.memories[1], piece.count,
                       {.rate = static_cast<float>(rate / (1 - std::pow(beta1, piece.step))),
                        .mean_share = static_cast<float>(1 - beta1),
                        .square_share = static_cast<float>(1 - options_.beta2),
                        .root_scale = static_cast<float>(1 / std::sqrt(1 - std::pow(options_.beta2, piece.step))),
                        .epsilon = static_cast<float>(options_.epsilon),
                        .decay = static_cast<float>(decoupled_ ? 0 : decay_),
                        .shrink = static_cast<float>(decoupled_ ? 1 - rate * decay_ : 1)});
}

}  // namespace minicnn
