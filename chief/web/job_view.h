#pragma once

#include "base/json.h"

namespace halyard {

// All that the page shows of a job folder, as it is now. Its size is bounded, however long the run or large the study.
// It changes nothing, and is safe beside the running job.
absl::StatusOr<Json> JobView(const Path& folder);

}  // namespace halyard
