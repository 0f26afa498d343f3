// The defaults and checks of a job that runs the user's own program.
#pragma once

#include "base/status.h"
#include "proto/job.pb.h"

namespace halyard {

// Refuses the settings that only Halyard's own training would read.
absl::Status CompleteCommand(proto::Job& job);

}  // namespace halyard
