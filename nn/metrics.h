// From a Score's sums to the figures that users see.
#pragma once

#include <string>
#include <vector>

#include "proto/model.pb.h"
#include "tensor/score.h"

namespace halyard {

// The sums that one metric takes in a Score. They follow the loss in the order of the metrics.
int SumCount(const proto::Metric& metric);

int ScoreSize(const proto::Model& model);

// "loss" and then the model's metrics, by name. The score must hold examples.
std::vector<std::pair<std::string, double>> MetricsOf(const proto::Model& model, const Score& score);

}  // namespace halyard
