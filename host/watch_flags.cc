#include "host/watch_flags.h"

#include "base/console.h"
#include "base/environment.h"

namespace halyard {
namespace {

bool IsHttp(const std::string& uri) { return uri.starts_with("http://") || uri.starts_with("https://"); }

absl::StatusOr<std::string> TrackingUri(const Arguments& arguments) {
  if (const std::optional<std::string> given = arguments.Text("mlflow")) {
    if (IsHttp(*given)) return *given;
    return BadInput("--mlflow needs the http:// or https:// address of a tracking server");
  }
  std::string inherited = EnvironmentVariable("MLFLOW_TRACKING_URI");
  if (inherited.empty() || IsHttp(inherited)) return inherited;
  // It may be meant for the user's other programs, so it is no reason to refuse the job.
  Warn("warning: nothing is logged to MLflow, since MLFLOW_TRACKING_URI is not an http:// or https:// address");
  return "";
}

}  // namespace

Words WithWatchFlags(Words flags) {
  flags.insert(flags.end(), {"dashboard", "mlflow", "metrics", "health"});
  return flags;
}

Words WithWatchSwitches(Words switches) {
  switches.insert(switches.end(), {"dashboard", "trace"});
  return switches;
}

absl::StatusOr<std::optional<Address>> ListenAddress(const Arguments& arguments, const std::string& flag) {
  if (!arguments.Has(flag)) return std::optional<Address>();
  const std::string text = *arguments.Text(flag);
  const bool has_host = text.contains(':');
  const absl::StatusOr<Address> address = Address::Parse(has_host ? text : "127.0.0.1:" + (text.empty() ? "0" : text));
  if (!address.ok()) return BadInput("--", flag, " needs a port or host:port, and not \"", text, "\"");
  return std::optional(*address);
}

absl::StatusOr<WatchOptions> WatchOptionsFrom(const Arguments& arguments) {
  WatchOptions options = {.trace = arguments.Has("trace")};
  ASSIGN_OR_RETURN(options.dashboard, ListenAddress(arguments, "dashboard"));
  ASSIGN_OR_RETURN(options.metrics, ListenAddress(arguments, "metrics"));
  ASSIGN_OR_RETURN(options.mlflow, TrackingUri(arguments));
  return options;
}

absl::StatusOr<std::unique_ptr<StreamServer>> ServeHealth(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const std::optional<Address> address, ListenAddress(arguments, "health"));
  if (!address) return nullptr;
  return In("--health", StreamServer::Start(*address, Credential(), /*methods=*/{}));
}

}  // namespace halyard
