#pragma once

#include <memory>

#include "job/cluster.h"
#include "proto/control.pb.h"
#include "ps/shard_server.h"
#include "rpc/local_socket.h"
#include "worker/data_cache.h"

namespace halyard {

// A long-lived process that holds whatever shards and replicas its chief places on it.
class Host {
 public:
  using Methods = std::map<const char*, StreamServer::Handler>;

  // Listens at `address` for replicas, and serves `guests` there too.
  static absl::StatusOr<std::unique_ptr<Host>> Start(const proto::Cluster& cluster, const Address& address,
                                                     const Credential& credential, Methods guests = {});

  // For the leading worker. It adds what it serves to `chiefs`, and must outlive the server that is given those.
  static absl::StatusOr<std::unique_ptr<Host>> StartInChief(const proto::Cluster& cluster, const Credential& credential,
                                                            Methods& chiefs);

  Host(const proto::Cluster& cluster, const Address& chief, const Credential& credential);

  // Dials the chief as `member` and obeys it; returns the job's status, unless the chief launched this role. A chief
  // that goes away is dialled again, within the cluster's wait_seconds, except by such a role. After SIGTERM or
  // Ctrl-C it stays until the chief has moved its work. Several threads may each be a member. `stop` ends only the
  // dialling.
  absl::Status Serve(const Member& member, const std::stop_token& stop = {});

 private:
  absl::Status Offer(Methods& methods);
  // Signals and the terminal are the chief's.
  bool InChiefsProcess() const { return server_ == nullptr || cluster_.transport() == proto::Cluster::in_process; }
  proto::Hello HelloAs(const Member& member) const;
  // Returns the job's status, or nothing if the stream broke.
  std::optional<absl::Status> Obey(Stream& chief, proto::Hello& hello);
  // Returns when told to stop, or else after it has asked to leave and then waited as long as it may.
  void AskToLeaveOnSignal(const std::stop_token& stop, Stream& chief,
                          const std::function<void(const proto::Reply&)>& send) const;

  const proto::Cluster cluster_;
  const Address chief_;
  const Credential credential_;
  const std::string incarnation_;
  DataCache data_;
  ShardServer shards_;
  std::unique_ptr<LocalServer> local_server_;
  std::unique_ptr<StreamServer> server_;
};

// Every ps and worker of the cluster, as threads that share one Host.
absl::Status ServeAllInProcess(const proto::Cluster& cluster, const Credential& credential);

}  // namespace halyard
