// The life of one plain job or one trial: stand up, lease steps, evaluate, checkpoint, recover.
#pragma once

#include <limits>

#include "chief/context.h"
#include "chief/job_folder.h"
#include "chief/report/progress.h"

namespace halyard {

inline constexpr int64_t kNoEnd = std::numeric_limits<int64_t>::max();

// The step at which a job's epochs or max_steps end it, or kNoEnd.
int64_t LastStep(const proto::Job& job, const DataSchedule& schedule);

struct RunOutcome {
  // kCancelled after an interrupt.
  absl::Status status;
  // What result.json holds.
  Json result;
};

// Trains from the folder's newest checkpoint to `stop_step` or the job's own end, and writes the result. Stopping
// early and going on later gives the same variables as never stopping. The job must be sized.
RunOutcome Run(const ChiefContext& context, const proto::Job& job, const JobFolder& folder, int64_t stop_step,
               ProgressLine& line);

// result.json's "status" and, for a failure, "error".
Json StatusFields(const absl::Status& status);

}  // namespace halyard
