#include "job/data_spec.h"

namespace halyard {

absl::Status CompleteData(proto::Job& job) {
  if (job.evaluation().has_every_steps() && !HasValidation(job.data())) {
    return BadInput("evaluation.every_steps: there is no data.validation to evaluate on");
  }
  return absl::OkStatus();
}

bool HasValidation(const proto::Data& data) { return data.has_validation(); }

}  // namespace halyard
