#pragma once

#include "chief/job_data.h"
#include "chief/roster.h"
#include "chief/watch/live_job.h"

namespace halyard {

// What the chief brings to every run.
struct ChiefContext {
  const proto::Cluster& cluster;
  Roster& roster;
  const JobData& data;
  LiveJob& live;
  std::string incarnation;
  // "cpu", or the names of the GPUs that the job will use.
  std::string device;
  // More than one only for trials that share GPUs.
  int trials_per_worker = 1;
  // The hosts that its topologies' replicas go on.
  Role replica_role = Role::kWorker;
};

}  // namespace halyard
