#pragma once

#include "proto/job.pb.h"
#include "tuner/schedule/schedule.h"
#include "tuner/search/search.h"

namespace halyard {

// Train a trial until it has had `budget` epochs or steps in all.
struct Assignment {
  int trial = 0;
  double budget = 0;
};

// A study as a state machine: it is asked for work and told results, and knows nothing of clusters or files.
// Not thread-safe.
class Tuner {
 public:
  // Checks that the space's paths and values fit the job.
  static absl::StatusOr<Tuner> Create(const proto::Job& study);

  // Nothing means wait for a running trial or, if none is, that the study is over.
  std::optional<Assignment> Ask();

  // Ends a trial's assignment with its objective. A value that is not finite counts as a failure.
  void Tell(int trial, double objective);
  void TellFailure(int trial, std::string error);

  int running() const { return running_; }
  const std::vector<Trial>& trials() const { return trials_; }
  const std::vector<double>& rungs() const { return schedule_->rungs(); }
  double PlannedBudget() const { return schedule_->PlannedBudget(max_trials_); }

  // Best first.
  std::vector<const Trial*> Leaderboard() const;

  // Null until a trial that has not failed has a result.
  const Trial* Best() const;

  // At the trial's last rung.
  std::optional<double> ObjectiveOf(const Trial& trial) const;

 private:
  std::unique_ptr<Search> search_;
  std::unique_ptr<Schedule> schedule_;
  // 1 to minimize, -1 to maximize.
  double sign_ = 1;
  size_t max_trials_ = 0;
  int running_ = 0;
  std::vector<Trial> trials_;
};

}  // namespace halyard
