#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "proto/optimizer.pb.h"

namespace halyard {

// Restates the lengths that the schedule gives in epochs.
proto::Optimizer InSteps(proto::Optimizer optimizer, absl::FunctionRef<int64_t(double epochs)> steps_for);

// For the update that follows `step` earlier ones. The schedule must be in steps.
double LearningRateAt(const proto::Optimizer& optimizer, int64_t step);

}  // namespace halyard
