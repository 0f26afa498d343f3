// The host memory that a topology's tasks need, in bytes.
#pragma once

#include "chief/host_handle.h"
#include "nn/model.h"
#include "proto/job.pb.h"

namespace halyard {

// Its variables and optimizer state. A snapshot takes as much again.
int64_t ShardBytes(const proto::Optimizer& optimizer, Range range);

// A guess at what a run's first checkpoint holds.
int64_t FirstCheckpointBytes(const proto::Optimizer& optimizer, const Layout& layout);

// What the shard on `host` may use for tables. `present` is all of the cluster's hosts, each of which may hold so many
// shards at once.
int64_t TableBytes(const proto::Job& job, const HostHandle& host, const Hosts& present, int shards_per_host);

// About how many values one shard updates in a step.
int64_t UpdatedFloats(const Model& model, const proto::Sharding& sharding, int shard);

// Its gradients and, unless it is on a GPU, its activations.
int64_t ReplicaBytes(const Model& model, int slots, bool on_gpu);

struct Tasks {
  const proto::Job& job;
  const Model& model;
  const proto::Sharding& sharding;
  const Hosts& shard_hosts;
  const Hosts& replica_hosts;
  bool on_gpu = false;
  bool forced_grpc = false;
};

// Bad input, with the figures, if a machine lacks the memory. Otherwise whether all have room for a snapshot too.
absl::StatusOr<bool> CheckMemory(const Tasks& tasks);

}  // namespace halyard
