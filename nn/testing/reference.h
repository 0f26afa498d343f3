#pragma once

#include <map>
#include <span>

#include "nn/backend/device.h"

namespace halyard {

// Runs a graph's forward ops in double precision, with plain loops and none of a back end's code. It stops at the
// loss, so differences of its results check the derivatives that follow. `statistic_deltas` gets what should be
// pushed for each moving statistic, by position. A prediction graph writes to Batch::outputs.
Score ReferenceScore(const Graph& graph, const Examples& examples, const Batch& batch,
                     std::span<const double> variables, std::map<int64_t, double>* statistic_deltas = nullptr);

}  // namespace halyard
