#pragma once

#include <optional>
#include <string>
#include <vector>

#include "chief/coordinator.h"

namespace halyard {

struct ChiefOptions {
  // Without one, the chief starts a local cluster that suits the job.
  std::optional<proto::Cluster> cluster;
  // Of that local cluster.
  double wait_seconds = 0;
  // Local or remote.
  std::optional<Path> job_folder;
  Security security;
  WatchOptions watch;
  // How the user would run another job on this cluster, but for --job.
  std::string train_command;
  InProcessHosts in_process_hosts;
  // Served on the chief's port.
  std::map<const char*, StreamServer::Handler> guests;
};

// From `file`, or else the cluster's job_file. Either may be remote.
absl::StatusOr<proto::Job> ReadJob(const std::optional<Path>& file, const std::optional<proto::Cluster>& cluster,
                                   const std::vector<std::string>& overrides);

// The chief's whole life: checks the job, assembles the cluster, trains or tunes, reports, and dismisses the hosts. If
// the job could not be read, they hear why.
absl::Status ConductJob(const ChiefOptions& options, const absl::StatusOr<proto::Job>& job);

}  // namespace halyard
