// The life of one plain job or one trial: stand up, lease steps, evaluate, checkpoint, recover.
#pragma once

#include <cmath>
#include <limits>

#include "chief/context.h"
#include "chief/job_folder.h"
#include "chief/report/progress.h"
#include "storage/checkpoint.h"

namespace halyard {

inline constexpr int64_t kNoEnd = std::numeric_limits<int64_t>::max();

// The step at which a job's epochs or max_steps end it, or kNoEnd.
int64_t LastStep(const proto::Job& job, const DataSchedule& schedule);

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

  absl::Status CheckWithin(double seconds) const;
};

struct RunOutcome {
  // kCancelled after an interrupt, and kDataLoss if the checkpoint to go on from is gone.
  absl::Status status;
  // What result.json holds.
  Json result = Json::object();
  // Spent in this call on training and evaluating.
  double busy_seconds = 0;
};

// Trains from the folder's newest checkpoint to the job's end, and writes the result. The job must be sized. A trial
// may stop sooner, which changes none of its later variables; it keeps few checkpoints, and scores no test set.
RunOutcome Run(const ChiefContext& context, const proto::Job& job, const JobFolder& folder, ProgressLine& line,
               const std::optional<TrialTerms>& trial = std::nullopt);

// The test_ metrics of a checkpoint of that job, or without `tests` its val_ metrics.
absl::StatusOr<Json> ScoreCheckpoint(const ChiefContext& context, const proto::Job& job, const Checkpoint& checkpoint,
                                     bool tests);

// result.json's "status" and, for a failure, "error".
Json StatusFields(const absl::Status& status);

}  // namespace halyard
