// The defaults and checks of a job's `tune` section that need no search space.
#pragma once

#include "base/status.h"
#include "proto/job.pb.h"

namespace halyard {

// The objective must be set.
absl::Status CompleteTune(proto::Job& job);

// Those of whichever scheduler it is; defaults for none.
const proto::Rungs& RungsOf(const proto::Scheduler& scheduler);

// Otherwise a study's budgets are in epochs.
bool BudgetIsInSteps(const proto::Job& job);

// That of a trial that survives every rung. It is 1 for a job that ends by neither epochs nor steps.
double WholeBudget(const proto::Job& job);

// Where a path of the search space leads in the job. A command's lead into its parameters.
std::string PathInJob(const proto::Job& study, const std::string& path);

}  // namespace halyard
