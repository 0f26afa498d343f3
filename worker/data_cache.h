#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <stop_token>

#include "data/dataset.h"
#include "job/cluster.h"
#include "proto/control.pb.h"
#include "rpc/credential.h"
#include "rpc/local_socket.h"

namespace halyard {

// The data sets that one process's replicas train on, kept from one trial to the next. Thread-safe.
class DataCache {
 public:
  DataCache(Address chief, Credential credential) : chief_(std::move(chief)), credential_(std::move(credential)) {}

  // Gets the data sets that the chief has, by the cheapest way:
  //  1. the memory of the chief or of another worker on this machine, unless `spec` has no chief_incarnation;
  //  2. this machine's files, if they give the same fingerprint;
  //  3. a copy from the chief.
  // It returns soon after a stop is requested.
  absl::Status Load(const proto::Command::CreateReplica& spec, const std::stop_token& stop);

  // Null unless it was loaded.
  std::shared_ptr<const Dataset> Find(const std::string& fingerprint) const;

 private:
  std::vector<proto::DatasetInfo> Missing(const proto::JobDataInfo& data) const;
  void Keep(Dataset dataset);

  absl::Status BorrowFrom(const std::string& lender, const proto::JobDataInfo& data);
  absl::Status BorrowOrBecomeLender(const std::string& lender, const proto::JobDataInfo& data,
                                    const std::stop_token& stop);
  absl::Status ReadOrFetch(const proto::Command::CreateReplica& spec, const std::stop_token& stop);
  absl::StatusOr<Dataset> Fetch(const proto::DatasetInfo& info, MemoryBudget budget, const std::stop_token& stop) const;

  const Address chief_;
  const Credential credential_;

  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Dataset>> by_fingerprint_;

  // Held for all of a Load, and guards the server. That is last, since its handler uses the rest.
  std::timed_mutex loading_;
  std::unique_ptr<LocalServer> lending_;
};

}  // namespace halyard
