#include "chief/runs/variable_checks.h"

#include "chief/runs/warm_start.h"
#include "optim/update_plan.h"

namespace halyard {

absl::Status CheckVariables(const proto::Job& job, const Layout& layout) {
  if (job.has_tune()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckExclusions(job.optimizer(), layout));
  if (!job.training().has_warm_start()) return absl::OkStatus();
  return CheckWarmStart(job.training().warm_start(), layout);
}

}  // namespace halyard
