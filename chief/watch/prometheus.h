#pragma once

#include "chief/roster.h"
#include "chief/watch/live_job.h"

namespace halyard {

inline constexpr char kPrometheusType[] = "text/plain; version=0.0.4; charset=utf-8";

// The page /metrics, which docs/watching.md lists. It asks nothing of the hosts.
std::string PrometheusText(const proto::Cluster& cluster, const Roster& roster, const LiveJob& live);

}  // namespace halyard
