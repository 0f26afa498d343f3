#include "optim/learning_rate.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace halyard {
namespace {

double Factor(const proto::Schedule& schedule, int64_t step) {
  if (step < schedule.warmup_steps()) return static_cast<double>(step) / schedule.warmup_steps();
  const double elapsed = step - schedule.warmup_steps();
  if (schedule.has_exponential()) {
    const double periods = elapsed / schedule.exponential().decay_steps();
    return std::pow(schedule.exponential().decay_rate(),
                    schedule.exponential().staircase() ? std::floor(periods) : periods);
  }
  if (schedule.has_cosine()) {
    const double done = std::min(1.0, elapsed / schedule.cosine().decay_steps());
    return std::lerp(schedule.cosine().alpha(), 1.0, (1 + std::cos(std::numbers::pi * done)) / 2);
  }
  const proto::Schedule::Piecewise& pieces = schedule.piecewise();
  double factor = 1;
  for (int i = 0; i < std::min(pieces.boundaries_size(), pieces.factors_size()) && step > pieces.boundaries(i); ++i) {
    factor = pieces.factors(i);
  }
  return factor;
}

}  // namespace

proto::Optimizer InSteps(proto::Optimizer optimizer, absl::FunctionRef<int64_t(double)> steps_for) {
  if (!optimizer.has_schedule()) return optimizer;
  proto::Schedule& schedule = *optimizer.mutable_schedule();
  if (schedule.warmup_epochs() > 0) schedule.set_warmup_steps(steps_for(schedule.warmup_epochs()));
  schedule.clear_warmup_epochs();
  const auto restate = [&](auto& decay) {
    decay.set_decay_steps(steps_for(decay.decay_epochs()));
    decay.clear_decay_epochs();
  };
  if (schedule.exponential().has_decay_epochs()) restate(*schedule.mutable_exponential());
  if (schedule.cosine().has_decay_epochs()) restate(*schedule.mutable_cosine());
  if (schedule.has_piecewise()) {
    // As in Keras, a boundary is the last step at the old rate.
    proto::Schedule::Piecewise& pieces = *schedule.mutable_piecewise();
    for (const double epochs : pieces.boundary_epochs()) pieces.add_boundaries(steps_for(epochs) - 1);
    pieces.clear_boundary_epochs();
  }
  return optimizer;
}

double LearningRateAt(const proto::Optimizer& optimizer, int64_t step) {
  return optimizer.learning_rate() * (optimizer.has_schedule() ? Factor(optimizer.schedule(), step) : 1);
}

}  // namespace halyard
