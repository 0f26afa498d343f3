// From a Score's sums to the figures that users see.
#pragma once

#include <string>
#include <vector>

#include "proto/model.pb.h"
#include "tensor/score.h"

namespace halyard {

int ScoreSize(const proto::Model& model);

// "loss" and then the model's metrics, by name. The score must hold examples.
std::vector<std::pair<std::string, double>> MetricsOf(const proto::Model& model, const Score& score);

}  // namespace halyard
