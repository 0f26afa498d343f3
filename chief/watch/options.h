#pragma once

#include <optional>
#include <string>

#include "job/cluster.h"

namespace halyard {

// What a chief is asked to show, beyond the files that it always writes.
struct WatchOptions {
  bool trace = false;
  // Where to serve the live page, and the metrics for Prometheus.
  std::optional<Address> dashboard;
  std::optional<Address> metrics;
  // An MLflow tracking URI, or empty.
  std::string mlflow;
};

}  // namespace halyard
