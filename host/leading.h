#pragma once

#include "chief/conduct.h"

namespace halyard {

// The life of the chief's process: the chief itself, the worker that may share its process and port, and its part in
// telling roles of the same `launch` about the cluster.
absl::Status Lead(ChiefOptions options, const absl::StatusOr<proto::Job>& job, const std::string& launch);

}  // namespace halyard
