// The host memory that a topology's tasks need, in bytes.
#pragma once

#include "chief/host_handle.h"
#include "nn/model.h"
#include "proto/job.pb.h"

namespace halyard {

// Its variables and optimizer state. A snapshot takes as much again.
int64_t ShardBytes(const proto::Optimizer& optimizer, Range range);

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
