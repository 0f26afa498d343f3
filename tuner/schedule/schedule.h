#pragma once

#include <memory>

#include "tuner/trial.h"

namespace halyard {

// Decides which trials go on. A rung is a budget to stop at, in epochs or steps.
class Schedule {
 public:
  virtual ~Schedule() = default;

  virtual const std::vector<double>& rungs() const = 0;

  // The budget that a study of so many trials spends in all, if none fails.
  virtual double PlannedBudget(size_t trials) const = 0;

  // A waiting trial to run to its next rung now. `more_to_come` says whether new trials can still be started; when
  // nothing is returned, one is.
  virtual std::optional<int> Promote(const std::vector<Trial>& trials, bool more_to_come) = 0;
};

// Rungs grow from `first` by `factor` and end at `last`. When all of a rung's trials have finished it, the best
// 1/factor of them, and at least one, go on. So the decisions do not depend on which trial finishes first.
std::unique_ptr<Schedule> NewSuccessiveHalving(double first, double last, int factor);

}  // namespace halyard
