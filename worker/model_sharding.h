#pragma once

#include "nn/model.h"
#include "proto/shard.pb.h"

namespace halyard {

// Adds what the model's replicas send beyond flat gradients to a topology's description: its tables, for slots and
// evaluation batches alike, and an external model's rules.
void DescribeModel(const Model& model, proto::Sharding& sharding);

}  // namespace halyard
