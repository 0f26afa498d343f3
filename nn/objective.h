// Fits the job's loss and metrics to a model's output and to the labels.
#pragma once

#include "base/status.h"
#include "nn/builder.h"

namespace halyard {

// Adds the loss and, for training, the backward pass. Returns the classes' weights for Graph::class_weights.
absl::StatusOr<std::vector<float>> AddObjective(Builder& builder, const proto::Model& spec, const Value& output,
                                                int64_t label_width);

}  // namespace halyard
