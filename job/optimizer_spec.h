// The defaults and checks of a job's `optimizer` section.
#pragma once

#include "base/status.h"
#include "proto/job.pb.h"

namespace halyard {

// Afterwards it has exactly the arguments that its type takes.
absl::Status CompleteOptimizer(proto::Optimizer& optimizer);

absl::Status CheckSchedule(const proto::Schedule& schedule, const proto::Training& training);

}  // namespace halyard
