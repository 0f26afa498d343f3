// The life of one plain job or one trial: stand up, lease steps, evaluate, checkpoint, recover.
#pragma once

#include "chief/context.h"
#include "chief/job_folder.h"
#include "chief/report/progress.h"
#include "chief/runs/budget.h"
#include "storage/checkpoint.h"

namespace halyard {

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
               const TrialTerms& terms = {});

// The test_ metrics of a checkpoint of that job, or without `tests` its val_ metrics.
absl::StatusOr<Json> ScoreCheckpoint(const ChiefContext& context, const proto::Job& job, const Checkpoint& checkpoint,
                                     bool tests);

// result.json's "status" and, for a failure, "error".
Json StatusFields(const absl::Status& status);

}  // namespace halyard
