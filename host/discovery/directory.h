// How a role that knows too little of its cluster learns the chief's view of it. A rank asks the chief. Under
// Kubeflow's dynamic workers only the ps are known to all, so the chief tells them, and workers ask them.
#pragma once

#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "rpc/stream.h"

namespace halyard {

inline constexpr char kDirectoryMethod[] = "/halyard.Directory/Cluster";

// Holds that view, once it is known. Thread-safe.
class Directory {
 public:
  // It serves only callers of the same `launch`.
  explicit Directory(std::string launch, std::optional<proto::Cluster> cluster = std::nullopt)
      : launch_(std::move(launch)), cluster_(std::move(cluster)) {}

  // For kDirectoryMethod, on a server that does not outlive this.
  StreamServer::Handler Handler();

  // Listens at `address` until a herald has called.
  absl::StatusOr<proto::Cluster> Await(const Address& address, const Credential& credential, double wait_seconds);

 private:
  std::optional<proto::Cluster> Known();

  const std::string launch_;
  std::mutex mutex_;
  std::optional<proto::Cluster> cluster_;
};

// Asks each in turn until one knows. `who` names them in messages.
absl::StatusOr<proto::Cluster> AskDirectories(const std::vector<Address>& addresses, const std::string& who,
                                              const std::string& launch, const Credential& credential,
                                              double wait_seconds);

// For as long as they run, these threads tell the directory of each ps about the cluster, also after it restarts.
std::vector<std::jthread> StartHeralds(const proto::Cluster& cluster, const Credential& credential);

}  // namespace halyard
