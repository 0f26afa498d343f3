// A run's metrics, from the sums that its progress holds.
#pragma once

#include "absl/types/span.h"
#include "base/json.h"
#include "proto/job.pb.h"
#include "proto/state.pb.h"

namespace halyard {

// Whether its validation score is of its own step.
bool IsEvaluated(const proto::Progress& progress);

// By name, with `prefix` before each.
Json NamedMetrics(const proto::Model& model, const std::string& prefix, absl::Span<const double> sums);

Json MetricsAt(const proto::Model& model, const proto::Progress& progress);

// The metric that says which checkpoint is the best.
std::string MonitorOf(const proto::Job& job);

}  // namespace halyard
