// The only code that knows the HTTP library's server.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "base/json.h"
#include "job/cluster.h"

namespace halyard {

struct HttpRequest {
  // The query's "job", or empty.
  std::string job;
  std::string body;
};

struct HttpReply {
  static HttpReply OfJsonText(std::string text) { return {"application/json", std::move(text)}; }

  std::string type;
  std::string body;
};

// Serves on a few threads of its own. Destroying it waits for the requests in progress.
class HttpServer {
 public:
  // An error is sent as {"error": message}, with the code 400 for bad input.
  using Handler = std::function<absl::StatusOr<HttpReply>(const HttpRequest&)>;
  // By method and path, such as "GET /metrics".
  using Routes = std::map<std::string, Handler>;

  // Unless `token` is empty, every request needs it, as ?token= or as a bearer token. It is never a cookie, which a
  // browser would also send to other ports of the host, and on other sites' behalf. A busy port is bad input.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const Address& address, const std::string& token,
                                                           const Routes& routes);

  virtual ~HttpServer() = default;

  virtual std::string Url(const std::string& path) const = 0;
};

// $HALYARD_DASHBOARD_TOKEN, or a new one that cannot be guessed.
absl::StatusOr<std::string> AccessToken();

}  // namespace halyard
