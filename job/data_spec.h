// The defaults and checks of a job's `data` section that need no data.
#pragma once

#include "base/status.h"
#include "proto/job.pb.h"

namespace halyard {

absl::Status CompleteData(proto::Job& job);

bool HasValidation(const proto::Data& data);

}  // namespace halyard
