#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "data/dataset.h"
#include "job/cluster.h"
#include "proto/job.pb.h"
#include "rpc/credential.h"

namespace halyard {

// The data sets that one process's replicas train on, kept from one trial to the next. Thread-safe.
class DataCache {
 public:
  DataCache(Address chief, Credential credential) : chief_(std::move(chief)), credential_(std::move(credential)) {}

  // The data that the chief has, by the cheapest way: its own memory if it runs on this host (never tried if
  // `chief_incarnation` is empty), this host's files if they have the same fingerprint, or else a copy from it.
  absl::StatusOr<std::shared_ptr<const Dataset>> Get(const proto::Source& source, const proto::DatasetInfo& info,
                                                     const std::string& chief_incarnation);

 private:
  absl::StatusOr<Dataset> Load(const proto::Source& source, const proto::DatasetInfo& info,
                               const std::string& chief_incarnation) const;
  absl::StatusOr<Dataset> Fetch(const proto::DatasetInfo& info) const;

  const Address chief_;
  const Credential credential_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Dataset>> by_fingerprint_;
};

}  // namespace halyard
