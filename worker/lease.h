// What the chief and replicas agree on beyond their messages.
#pragma once

#include <cstdint>

#include "base/status.h"

namespace halyard {

// Validation data is dealt out in multiples of this many examples, so that how it is dealt changes no batch.
inline constexpr int64_t kEvaluationGrain = 512;

// Steps count from 1 here, as they do wherever users see them.
inline absl::Status LossDiverged(absl::string_view what, int64_t step) {
  return Diverged(what, " became NaN or infinite at step ", step,
                  "; try a lower optimizer.learning_rate, or rescale the inputs");
}

}  // namespace halyard
