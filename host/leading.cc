#include "host/leading.h"

#include "host/discovery/directory.h"
#include "host/host.h"

namespace halyard {

absl::Status Lead(ChiefOptions options, const absl::StatusOr<proto::Job>& job, const std::string& launch) {
  options.in_process_hosts = ServeAllInProcess;
  if (!options.cluster || options.cluster->launch() == proto::Cluster::local) return ConductJob(options, job);
  const proto::Cluster& cluster = *options.cluster;
  ASSIGN_OR_RETURN(const Address address, AddressOf(cluster, {Role::kChief, 0}));
  // Before anything dials that port, and finds another job there.
  RETURN_IF_ERROR(In("the chief", CheckCanListen(address)));
  ASSIGN_OR_RETURN(const Credential credential, options.security.Establish());
  Directory directory(launch, cluster);
  options.guests[kDirectoryMethod] = directory.Handler();
  const std::vector<std::jthread> heralds =
      cluster.dynamic() ? StartHeralds(cluster, credential) : std::vector<std::jthread>();
  if (!cluster.has_leading_worker()) return ConductJob(options, job);

  ASSIGN_OR_RETURN(const std::unique_ptr<Host> host, Host::StartInChief(cluster, credential, options.guests));
  // It ends with the job's status, which the chief reports.
  const std::jthread worker(
      [&](const std::stop_token& stop) { host->Serve({Role::kWorker, cluster.leading_worker()}, stop).IgnoreError(); });
  return ConductJob(options, job);
}

}  // namespace halyard
