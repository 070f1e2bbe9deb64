// Schedules: how an optimizer's learning rate changes over a run. See Optimizer::follow.
#pragma once

#include <minicnn/framework/window.hpp>

#include <functional>
#include <optional>

namespace minicnn {

/// Where a run stands.
struct RunPosition {
  Index step = 0;   ///< the one about to be taken, from 0
  Index steps = 1;  ///< in the whole run
  Index steps_per_epoch = 1;
};

/// What a schedule asks of one step.
struct Pace {
  double rate_factor = 1;               ///< on the optimizer's own learning rate
  std::optional<double> momentum = {};  ///< replaces Adam's beta1, or SGD's momentum if it has any
};

/// Any function of the position. Having no state, it resumes exactly.
using Schedule = std::function<Pace(const RunPosition&)>;

struct OneCycleOptions {
  NamedFields named_fields = {};
  double warm_up = 0.3;        ///< the share of the run in which the rate rises
  double start_divisor = 25;   ///< the peak over the first rate
  double end_divisor = 1e4;    ///< the first rate over the last
  bool cycle_momentum = true;  ///< from 0.95 down to 0.85 at the peak, and back
};

/// Rises to the optimizer's learning rate and falls to almost nothing, along cosines: PyTorch's OneCycleLR.
Schedule one_cycle(const OneCycleOptions& options = {});

/// Multiplies the rate by `factor` after every `epochs` epochs: StepLR.
Schedule step_decay(Index epochs, double factor = 0.1);

/// Falls along half a cosine to `final_factor` times the rate, a little at every step: CosineAnnealingLR.
Schedule cosine_decay(double final_factor = 0);

}  // namespace minicnn
