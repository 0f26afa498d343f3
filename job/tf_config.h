// The forms that TF_CONFIG takes in TensorFlow, Kubeflow and the cloud services. docs/clusters.md lists them.
#pragma once

#include "base/json.h"

namespace halyard {

inline constexpr int kMostWorkers = 4096;

// Rewrites any of them as proto/cluster.proto has it. What does not fit that schema is left for its reader to refuse.
absl::Status NormalizeTfConfig(Json& config);

}  // namespace halyard
