// From a job's optimizer to the rule that a shard applies.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "optim/rules.h"
#include "proto/optimizer.pb.h"

namespace halyard {

// The rule for the update that follows `step` earlier ones. The schedule must be in steps.
UpdateRule RuleForStep(const proto::Optimizer& optimizer, int64_t step);

// "value", then Keras's names for the optimizer's state.
std::vector<std::string> PlaneNames(const proto::Optimizer& optimizer);

// What plane 1 starts as. Later planes start at zero.
float InitialState(const proto::Optimizer& optimizer);

}  // namespace halyard
