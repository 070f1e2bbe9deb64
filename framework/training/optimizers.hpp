#pragma once

#include <minicnn/framework/context.hpp>
#include <minicnn/framework/training/schedules.hpp>

#include <array>
#include <string>
#include <vector>

namespace minicnn {

/// Moves parameters against the gradients that a Context has summed. A new rule overrides `update`.
class Optimizer {
 public:
  virtual ~Optimizer();
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;

  /// Updates each parameter that is not frozen and that a backward pass has reached, clears its gradient, and
  /// applies the pending changes to running statistics.
  void step(Context& context);

  /// Scales the gradients so that their joint L2 norm is at most `limit`. Gives the norm as it was.
  float clip_gradient_norm(Context& context, float limit);

  /// Limits each element of the gradients to [-limit, limit].
  void clip_gradient_values(Context& context, float limit);

  /// Lets a schedule set the pace of each step, counted from the optimizer's first.
  void follow(Schedule schedule, Index epochs, Index steps_per_epoch = 1);

  /// The rate of the next step, with the schedule's factor.
  double learning_rate() const { return learning_rate_ * pace().rate_factor; }

  /// Sets the rate that a schedule's factor applies to.
  void set_learning_rate(double rate);

  Index steps() const;

  /// Handles to all that the optimizer has accumulated: "steps", and for parameter number i, "i.step" and such
  /// as "i.exp_avg". To restore it, set each from the values saved under its name.
  std::vector<NamedParameter> state() const;

 protected:
  /// `memories` names the tensors, at most two, that the rule keeps for each parameter. They start at zero.
  Optimizer(const std::vector<Parameter>& parameters, double learning_rate, std::vector<std::string> memories);
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;

  /// `count` elements of one parameter.
  struct Piece {
    float* weights;
    float* gradient;
    std::array<float*, 2> memories;
    Index count;
    double step;  ///< of this parameter, from 1
  };

  /// Called from many threads at once, on pieces that do not overlap. `momentum` is the schedule's.
  virtual void update(const Piece& piece, double rate, std::optional<double> momentum) const = 0;

 private:
  struct Slot {
    Parameter weights;
    Parameter step;
    std::vector<Parameter> memories;
  };

  Pace pace() const;
  void cut_pieces(Context& context, bool to_update);

  double learning_rate_ = 0;
  std::vector<std::string> memory_names_;
  std::vector<Slot> slots_;
  std::vector<Piece> pieces_;
  Parameter steps_;
  Schedule schedule_;
  RunPosition run_;
};

struct SgdOptions {
  NamedFields named_fields = {};
  double learning_rate = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

class SGD : public Optimizer {
 public:
  explicit SGD(const std::vector<Parameter>& parameters, const SgdOptions& options = {});

 private:
  void update(const Piece& piece, double rate, std::optional<double> momentum) const override;

  SgdOptions options_;
};

struct AdamOptions {
  NamedFields named_fields = {};
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  std::optional<double> weight_decay = {};  ///< by default 0 for Adam, and 0.01 for AdamW
};

class Adam : public Optimizer {
 public:
  explicit Adam(const std::vector<Parameter>& parameters, const AdamOptions& options = {})
      : Adam(parameters, options, false) {}

 protected:
  Adam(const std::vector<Parameter>& parameters, const AdamOptions& options, bool decoupled);

 private:
  void update(const Piece& piece, double rate, std::optional<double> momentum) const override;

  AdamOptions options_;
  double decay_;
  bool decoupled_;
};

/// Adam whose weight decay shrinks the weights directly, instead of joining the gradient.
class AdamW : public Adam {
 public:
  explicit AdamW(const std::vector<Parameter>& parameters, const AdamOptions& options = {})
      : Adam(parameters, options, true) {}
};

}  // namespace minicnn
