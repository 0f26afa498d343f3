#pragma once

#include "chief/shard_set.h"
#include "proto/job.pb.h"
#include "tensor/layout.h"

namespace halyard {

// Bad input if a variable that is not skipped is missing, has another shape or is not finite.
absl::Status CheckWarmStart(const proto::WarmStart& spec, const Layout& layout);

// Gives fresh shards the initial values that training.warm_start names.
absl::Status WarmStart(const proto::WarmStart& spec, const Layout& layout, const ShardSet& shards);

// A hash of all the arrays at the warm start's path, so that a job is told apart by them.
absl::StatusOr<std::string> WarmStartFingerprint(const proto::WarmStart& spec);

}  // namespace halyard
