// The flags by which a role shows what it is doing. docs/watching.md explains them.
#pragma once

#include <memory>

#include "chief/watch/options.h"
#include "host/arguments.h"
#include "rpc/stream.h"

namespace halyard {

// Lines for the help of a command that runs a job.
inline constexpr char kWatchHelp[] =
    R"(  --dashboard[=[HOST:]PORT]  serve the live page; default: a free port on loopback
  --trace                    write a timeline of all roles to trace.json
  --mlflow=URI               log to this tracking server; default: MLFLOW_TRACKING_URI
  --metrics=[HOST:]PORT      serve /metrics for Prometheus
  --health=[HOST:]PORT       answer gRPC health checks there without TLS)";

// A job command's own flags and switches, and those above.
Words WithWatchFlags(Words flags);
Words WithWatchSwitches(Words switches);

absl::StatusOr<WatchOptions> WatchOptionsFrom(const Arguments& arguments);

// Answers for as long as it lives. Null without --health.
absl::StatusOr<std::unique_ptr<StreamServer>> ServeHealth(const Arguments& arguments);

// A flag's [HOST:]PORT. The host is loopback unless given, and a switch means any free port.
absl::StatusOr<std::optional<Address>> ListenAddress(const Arguments& arguments, const std::string& flag);

}  // namespace halyard
