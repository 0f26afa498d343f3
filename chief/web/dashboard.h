#pragma once

#include "chief/web/http_server.h"

namespace halyard {

// Where a live page gets its jobs from.
struct JobSource {
  // The folder of the job that a request names. It may be empty while a chief has none yet.
  std::function<absl::StatusOr<Path>(const std::string& job)> locate;
  // As Watch::Answer, of that folder's chief. kUnavailable if there is none.
  std::function<absl::StatusOr<Json>(const Path& folder, const Json& request)> ask;
  // Those of `halyard serve`, with which the page opens on a list of jobs.
  HttpServer::Routes list_routes;
};

// Serves the page behind a token, and prints its address.
absl::StatusOr<std::unique_ptr<HttpServer>> StartDashboard(const Address& address, const JobSource& source);

}  // namespace halyard
