// Where a run ends.
#pragma once

#include <cmath>
#include <functional>
#include <limits>

#include "base/json.h"
#include "data/schedule.h"
#include "proto/job.pb.h"

namespace halyard {

inline constexpr int64_t kNoEnd = std::numeric_limits<int64_t>::max();

// The step at which a job's epochs or max_steps end it, or kNoEnd.
int64_t LastStep(const proto::Job& job, const DataSchedule& schedule);

// Gives a cosine decay its default length.
proto::Job WithScheduleLength(proto::Job job, const DataSchedule& schedule);

proto::Job WithScheduleInSteps(proto::Job job, const DataSchedule& schedule);

// What a study asks of one of its trials, beyond its job.
struct TrialTerms {
  int trial = 0;
  // Where this run stops, and where the last rung did, in epochs or steps. The first is infinite at the last rung.
  double stop_at = INFINITY;
  double reached = 0;
  bool in_steps = false;
  // The checkpoint that the last rung's result is of. It stays until there is a new result.
  int64_t pinned_step = 0;
  // What its earlier rungs took.
  double earlier_seconds = 0;
  // Over all rungs, without waits for hosts. Past it the run is kAborted.
  double max_seconds = INFINITY;
  // Asked often. An error ends the run at once.
  std::function<absl::Status()> check = absl::OkStatus;
  // Its folder among the study's TensorBoard runs, and its values by path. A plain job has neither.
  Path events_folder;
  Json parameters;

  bool in_study() const { return !events_folder.empty(); }
  absl::Status CheckWithin(double seconds) const;
  // kNoEnd at the last rung.
  int64_t StopStep(const DataSchedule& schedule) const;
};

}  // namespace halyard
