#pragma once

#include "absl/status/status.h"
#include "proto/job.pb.h"
#include "tensor/layout.h"

namespace halyard {

// Whether the optimizer and the warm start fit the model's variables. A study passes, since each of its trials has a
// model of its own.
absl::Status CheckVariables(const proto::Job& job, const Layout& layout);

}  // namespace halyard
