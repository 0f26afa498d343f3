// The life of a process that is not the chief's. Each returns the job's status.
#pragma once

#include "chief/coordinator.h"
#include "host/discovery/ranks.h"

namespace halyard {

// If the cluster does not name its chief, a ps waits to hear from it, a worker asks the ps, and an evaluator looks in
// the job folder.
absl::Status Join(const Member& member, const proto::Cluster& cluster, const Security& security,
                  const std::optional<Path>& job_folder);

// Takes the role that the chief gives this rank.
absl::Status JoinAsRank(const Rank& rank, const Address& chief, const Security& security, double wait_seconds);

}  // namespace halyard
