// The defaults and checks of a job's `model` section that need no data.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "proto/job.pb.h"

namespace halyard {

// Gives each unnamed layer Keras's default name, so that paths and errors can use it.
void NameLayers(Json& block);

absl::Status CompleteModel(proto::Job& job);

bool IsCrossEntropy(const proto::Loss& loss);

// "loss" and then the model's metrics.
std::vector<std::string> TrainingMetricNames(const proto::Model& model);

// Whether more of a metric is better. Its name may start with val_.
bool IsMaximized(const std::string& metric);

}  // namespace halyard
