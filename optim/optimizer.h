// From a job's optimizer to the rule that a shard applies.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "optim/rules.h"
#include "proto/job.pb.h"

namespace halyard {

// The rule for the update that follows `step` earlier ones.
UpdateRule RuleForStep(const proto::Optimizer& optimizer, int64_t step);

// "value", then Keras's names for the optimizer's state. All state starts at zero.
std::vector<std::string> PlaneNames(const proto::Optimizer& optimizer);

}  // namespace halyard
