#pragma once

#include "chief/roster.h"
#include "chief/watch/live_job.h"

namespace halyard {

// What `halyard status --json` prints, but for the job's name: the runs, and each role with what it is doing and whom
// it waits for. It asks the hosts, and gives them a second to answer.
Json StatusOf(const proto::Cluster& cluster, const Roster& roster, const LiveJob& live);

}  // namespace halyard
