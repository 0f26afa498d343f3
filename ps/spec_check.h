// Checks what a message says of shards before any of it is trusted with memory.
#pragma once

#include "base/status.h"
#include "proto/shard.pb.h"
#include "tensor/layout.h"

namespace halyard {

// The shards must cover the layout in whole blocks, and every count must be within the job file's limits.
absl::Status CheckSharding(const proto::Sharding& sharding, const Layout& layout);

// Also refuses a shard that is larger than this machine's memory.
absl::Status CheckShardSpec(const proto::ShardSpec& spec);

}  // namespace halyard
