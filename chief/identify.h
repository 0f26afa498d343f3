#pragma once

#include "job/cluster.h"
#include "proto/control.pb.h"

namespace halyard {

// The member that a new connection speaks for. Bad input, saying what to do, if it does not belong in this cluster or
// has served another job than the one in `job_folder`.
absl::StatusOr<Member> Identify(const proto::Hello& hello, const proto::Cluster& cluster,
                                const std::string& job_folder);

// Where other hosts reach it: as the cluster lists it, or else as it says.
absl::StatusOr<Address> AddressOfHost(const proto::Hello& hello, const proto::Cluster& cluster, const Member& member);

}  // namespace halyard
