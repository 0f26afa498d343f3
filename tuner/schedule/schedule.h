#pragma once

#include <memory>
#include <span>

#include "tuner/trial.h"

namespace halyard {

// Decides how far each trial runs. A rung is a budget to stop at. A schedule has no state: its decisions follow from
// the trials, so a resumed or enlarged study needs nothing else.
class Schedule {
 public:
  struct Promotion {
    int trial;
    double budget;
  };
  struct Decisions {
    // The waiting trial that should go on next, if any.
    std::optional<Promotion> promotion;
    // Waiting trials that are not expected to go on, and need no checkpoint.
    std::vector<int> losers;
  };
  struct Forecast {
    // What the study spends in all, if no trial fails.
    double budget = 0;
    // The most trials that wait with a checkpoint at one time.
    int checkpoints = 0;
  };

  explicit Schedule(std::vector<double> rungs) : rungs_(std::move(rungs)) {}
  virtual ~Schedule() = default;

  const std::vector<double>& rungs() const { return rungs_; }

  // Where a new trial stops first.
  virtual double FirstRung(int /*trial*/) const { return rungs_[0]; }

  // `most_trials` is the number that the study will have in the end, at most.
  virtual Decisions Decide(std::span<const Trial> trials, int most_trials) const = 0;

  virtual Forecast Plan(int trials) const = 0;

  // The number of trials that it runs unless told otherwise, or 0.
  virtual int NaturalTrials() const { return 0; }

 private:
  std::vector<double> rungs_;
};

// Rungs that grow from `first` by `factor`, and end at `last`.
std::vector<double> RungsFrom(double first, double last, int factor);

// Of trials that all start at rung `first`, and of which 1/factor, and at least one, go on from each.
Schedule::Forecast PlanHalving(std::span<const double> rungs, size_t first, int trials, int factor);

// These two promote the same trials whichever finishes first.
std::unique_ptr<Schedule> NewSuccessiveHalving(double first, double last, int factor);
std::unique_ptr<Schedule> NewHyperband(double least, double last, int factor);

// With `first` equal to `last`, it stops no trial early.
std::unique_ptr<Schedule> NewAsha(double first, double last, int factor);

}  // namespace halyard
