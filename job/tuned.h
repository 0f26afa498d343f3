#pragma once

#include <algorithm>

#include "absl/strings/match.h"
#include "proto/job.pb.h"

namespace halyard {

// Whether a path of the search space ends in `field`. A default that depends on such a field is left to each trial.
inline bool Tunes(const proto::Job& job, absl::string_view field) {
  return std::ranges::any_of(job.tune().space(), [&](const auto& entry) { return absl::EndsWith(entry.first, field); });
}

}  // namespace halyard
