#pragma once

#include <minicnn/framework/parameter.hpp>
#include <minicnn/framework/random.hpp>
#include <minicnn/framework/record.hpp>
#include <minicnn/framework/window.hpp>

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>

namespace minicnn {

struct ContextOptions {
  NamedFields named_fields = {};
  bool training = true;                    ///< false: as inference, but backward can follow
  bool inspect = false;                    ///< keeps every position's output and its gradient; runs the model unfused
  std::optional<std::uint64_t> seed = {};  ///< of the random stream; by default drawn from the global one
};

/// Everything that training changes, apart from the weights: the record of each forward pass, the summed
/// gradients, updates to running statistics, and a random stream. Use one per thread. It can serve several
/// models, and holds one pending forward pass of each.
class Context {
 public:
  explicit Context(const ContextOptions& options = {});
  Context(Context&&) = default;
  Context& operator=(Context&&) = default;

  /// The gradient summed since the last step, or zeros.
  const Tensor& gradient(const Parameter& parameter);

  /// The same memory, to change, or a view without memory if no backward pass has reached the parameter.
  View pending_gradient(const Parameter& parameter);

  void clear_gradient(const Parameter& parameter);

  /// Drops all gradients and all pending updates to statistics.
  void clear();

  /// Moves running statistics as the forward passes since the last call asked. Optimizers call it.
  void apply_statistics();

  void reseed(std::uint64_t seed) { random_ = Random(seed); }

  /// With `inspect`: the output at a position of the model that ran last, such as "2" or "3.body.0", always
  /// with a batch axis; and after backward, the gradient with respect to it.
  Tensor activation(std::string_view position) const;
  Tensor activation_gradient(std::string_view position) const;

  /// The record at a position of the model that ran last.
  const Record& record(std::string_view position) const;

  /// The record of a layer that ran once, alone or inside a model.
  const Record& record(const Layer& layer) const;

  /// Whether the last forward pass was given one sample without a batch axis.
  bool ran_one_sample() const { return !calls_.empty() && calls_.front().one_sample; }

 private:
  friend class Layer;
  friend class Record;

  struct Call {
    std::weak_ptr<const std::uint64_t> layer;
    Record record;
    std::uint64_t fingerprint = 0;
    bool one_sample = false;
    bool awaits_backward = false;
  };

  // A weight's gradient, or a statistic's pending change: statistic = decay * statistic + sum.
  struct Pending {
    Parameter parameter;
    Tensor sum;
    float decay = 1;
    bool live = false;  // if not, `sum` is stale
  };

  Call* find_call(const Layer& layer);
  Call& start_call(const Layer& layer);
  Pending& pending(const Parameter& parameter);
  View accumulator(const Parameter& parameter);
  void update_statistic(const Parameter& statistic, float decay, float weight, const float* values);
  static const Record* find(const Record& record, std::string_view position);
  static void find(const Record& record, const Layer& layer, std::vector<const Record*>& found);

  ContextOptions options_;
  Random random_;
  std::list<Call> calls_;  // the latest first
  std::unordered_map<const void*, Pending> pending_;
};

}  // namespace minicnn
