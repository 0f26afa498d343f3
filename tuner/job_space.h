// How a search space meets its job.
#pragma once

#include "proto/job.pb.h"
#include "tuner/space.h"

namespace halyard {

// Bad input if a path cannot be tuned, matches nothing, or is given a value that its field does not take.
absl::Status CheckFits(const Space& space, const proto::Job& study);

// What the job itself has, defaults included, if all of that lies in the space.
std::optional<Setting> OwnSetting(const Space& space, const proto::Job& study);

}  // namespace halyard
