#include "chief/runs/early_stopping.h"

#include "job/model_spec.h"

namespace halyard {

bool Improves(const proto::EarlyStopping& rule, const proto::StoppingState& state, double value) {
  if (!state.has_best()) return true;
  return IsMaximized(rule.monitor()) ? value - rule.min_delta() > state.best()
                                     : value + rule.min_delta() < state.best();
}

void Look(const proto::EarlyStopping& rule, int64_t step, int64_t epoch, double value, proto::StoppingState& state) {
  if (epoch < rule.start_from_epoch()) return;
  if (Improves(rule, state, value)) {
    state.set_best(value);
    state.set_best_step(step);
    state.set_looks_since_best(0);
  } else {
    state.set_looks_since_best(state.looks_since_best() + 1);
    state.set_stopped(state.looks_since_best() >= rule.patience());
  }
}

}  // namespace halyard
