#pragma once

#include <memory>
#include <optional>

#include "chief/context.h"
#include "chief/launcher.h"
#include "chief/watch/watch.h"
#include "rpc/local_socket.h"

namespace halyard {

// How roles prove that they belong to the cluster.
struct Security {
  // For a chief, which creates the file if need be.
  absl::StatusOr<Credential> Establish() const;

  Path credential_file;
  bool insecure = false;
};

// Runs a cluster's ps and workers on threads of this process, until the chief dismisses them.
using InProcessHosts = std::function<absl::Status(const proto::Cluster&, const Credential&)>;

// The chief's presence in its cluster: its servers, its roster and, for a local launch, its children.
class Coordinator {
 public:
  // `guests` are served on the chief's port beside its own methods.
  static absl::StatusOr<std::unique_ptr<Coordinator>> Listen(proto::Cluster cluster, const Security& security,
                                                             std::map<const char*, StreamServer::Handler> guests);

  Coordinator(proto::Cluster cluster, Security security, Credential credential);

  const proto::Cluster& cluster() const { return cluster_; }

  // Starts the pages and endpoints that are asked for. Bad input if one of their ports is busy.
  absl::Status Show(const WatchOptions& options);

  // Starts the hosts if the launch is local. Bad input if one of their ports is busy.
  absl::Status Launch(const InProcessHosts& in_process);

  // From now on, hosts that have served another job are refused. `name` is the folder, or the remote one that it
  // is a working copy of.
  void BeginJob(const Path& job_folder, const std::string& name);

  // While the job's folder is still locked: writes its report and trace, and brings MLflow up to date.
  void EndJob();

  // Offers the data to hosts, waits for them as Roster::WaitForHosts does, and keeps the job's roles.json current.
  absl::StatusOr<ChiefContext> Assemble(JobData data, bool some_will_do);

  // Makes every host exit with this status. Call it before destruction.
  void Dismiss(const absl::Status& status);

 private:
  absl::StatusOr<const Dataset*> FindData(const std::string& fingerprint);
  absl::Status SendData(Stream& stream);
  void OnRosterChange(const HostHandle& host);
  void WriteRoles();
  void ReportStrangers(const std::stop_token& stop) const;

  proto::Cluster cluster_;
  const Security security_;
  const Credential credential_;
  const std::string incarnation_;
  Roster roster_;
  Watch watch_;

  std::atomic<int64_t> roster_changes_ = 0;
  // Guards the four below.
  std::mutex mutex_;
  // How many of those changes roles.json shows.
  int64_t changes_written_ = 0;
  std::optional<JobData> data_;
  std::optional<Path> job_folder_;
  std::unique_ptr<Launcher> launcher_;

  std::jthread in_process_hosts_;
  std::jthread doorman_;
  // Last, so that their handlers end before anything that they use.
  std::unique_ptr<LocalServer> local_server_;
  std::unique_ptr<StreamServer> server_;
};

}  // namespace halyard
