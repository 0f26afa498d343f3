#pragma once

#include <functional>

#include "proto/job.pb.h"
#include "tensor/layout.h"

namespace halyard {

// Shows `visit` the initial values that training.warm_start gives, a piece of the flat buffer at a time. Bad input,
// before any piece, if a variable that is not skipped is missing or has another shape.
absl::Status ReadWarmStart(const proto::WarmStart& spec, const Layout& layout,
                           const std::function<absl::Status(Range piece, const float* values)>& visit);

// A hash of all the arrays at the warm start's path, so that a job is told apart by them.
absl::StatusOr<std::string> WarmStartFingerprint(const proto::WarmStart& spec);

}  // namespace halyard
