#pragma once

#include "base/json.h"
#include "chief/watch/step_profile.h"

namespace halyard {

// The fields of result.json that tell what held the steps up: `bottleneck`, `advice`, `step_seconds` and
// `role_seconds`. There are none before the first step.
Json BottleneckFields(const StepProfile& profile);

}  // namespace halyard
