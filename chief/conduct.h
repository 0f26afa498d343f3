#pragma once

#include <optional>
#include <string>
#include <vector>

#include "chief/coordinator.h"

namespace halyard {

struct ChiefOptions {
  // Without one, the chief starts a local cluster that suits the job.
  std::optional<proto::Cluster> cluster;
  // Default: the cluster's job_file.
  std::optional<Path> job_file;
  std::optional<Path> job_folder;
  std::vector<std::string> overrides;
  Security security;
  WatchOptions watch;
  // How the user would run another job on this cluster, but for --job.
  std::string train_command;
  InProcessHosts in_process_hosts;
};

// The chief's whole life: checks the job, assembles the cluster, trains or tunes, reports, and dismisses the hosts.
absl::Status ConductJob(const ChiefOptions& options);

}  // namespace halyard
