#include "chief/web/http_server.h"

#include <httplib.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "base/clock.h"
#include "base/environment.h"
#include "base/machine.h"

namespace halyard {
namespace {

constexpr int kThreads = 8;
constexpr size_t kLongestBody = 1 << 20;
constexpr size_t kShortestToken = 16;

void Refuse(int code, absl::string_view message, httplib::Response& response) {
  response.status = code;
  response.set_content(JsonText({{"error", std::string(message)}}), "application/json");
}

bool Admits(const std::string& token, const httplib::Request& request) {
  const auto is = [](const std::string& given, const std::string& wanted) {
    return given.size() == wanted.size() && CRYPTO_memcmp(given.data(), wanted.data(), given.size()) == 0;
  };
  return token.empty() || is(request.get_param_value("token"), token) ||
         is(request.get_header_value("Authorization"), "Bearer " + token);
}

void Respond(const HttpServer::Handler& handler, const httplib::Request& request, httplib::Response& response) {
  // The library would use Brotli's slowest setting, which takes a core from training for a second a megabyte.
  const_cast<httplib::Request&>(request).headers.erase("Accept-Encoding");
  const absl::StatusOr<HttpReply> reply = handler({request.get_param_value("job"), request.body});
  if (!reply.ok())
    return Refuse(absl::IsInvalidArgument(reply.status()) ? 400 : 503, reply.status().message(), response);
  response.set_content(reply->body, reply->type);
}

class LibraryServer : public HttpServer {
 public:
  LibraryServer(Address address, const std::string& token, const Routes& routes) : address_(std::move(address)) {
    server_.new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
    // By default a second server binds a busy port without an error.
    server_.set_socket_options([](int socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    // An idle connection holds a thread, and so the process's exit.
    server_.set_keep_alive_max_count(1).set_keep_alive_timeout(1).set_payload_max_length(kLongestBody);
    server_.set_default_headers({{"Cache-Control", "no-store"},
                                 {"Referrer-Policy", "no-referrer"},
                                 {"X-Content-Type-Options", "nosniff"},
                                 {"X-Frame-Options", "DENY"}});
    server_.set_pre_routing_handler([token](const httplib::Request& request, httplib::Response& response) {
      if (Admits(token, request)) return httplib::Server::HandlerResponse::Unhandled;
      Refuse(401, "this needs the token; open the address that Halyard printed when it started", response);
      return httplib::Server::HandlerResponse::Handled;
    });
    for (const auto& [route, handler] : routes) {
      const std::string path = route.substr(route.find(' ') + 1);
      const httplib::Server::Handler respond = std::bind_front(Respond, handler);
      route.starts_with("GET ") ? server_.Get(path, respond) : server_.Post(path, respond);
    }
  }

  ~LibraryServer() override {
    // The library ignores a stop that comes before its thread has begun to listen.
    while (thread_.joinable() && !server_.is_running() && !ended_) SleepSeconds(0.001);
    server_.stop();
  }

  absl::Status Listen() {
    const std::string& given = address_.host;
    const std::string host = given == "localhost"     ? "127.0.0.1"
                             : given.starts_with('[') ? given.substr(1, given.size() - 2)
                                                      : given;
    errno = 0;
    const int port = address_.port == 0                          ? server_.bind_to_any_port(host)
                     : server_.bind_to_port(host, address_.port) ? address_.port
                                                                 : -1;
    if (port < 0) {
      return BadInput("cannot listen on ", address_.Text(), ": ",
                      errno == EADDRINUSE ? "that port is in use"
                      : errno == EACCES   ? "this user may not use that port"
                                          : "that is no address of this machine");
    }
    address_.port = port;
    thread_ = std::jthread([this] {
      server_.listen_after_bind();
      ended_ = true;
    });
    return absl::OkStatus();
  }

  std::string Url(const std::string& path) const override {
    const bool everywhere = address_.host == "0.0.0.0" || address_.host == "[::]";
    return absl::StrCat("http://", everywhere ? HostName() : address_.host, ":", address_.port, path);
  }

 private:
  Address address_;
  httplib::Server server_;
  std::atomic<bool> ended_ = false;
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const Address& address, const std::string& token,
                                                              const Routes& routes) {
  auto server = std::make_unique<LibraryServer>(address, token, routes);
  RETURN_IF_ERROR(server->Listen());
  return server;
}

absl::StatusOr<std::string> AccessToken() {
  if (std::string token = EnvironmentVariable("HALYARD_DASHBOARD_TOKEN"); !token.empty()) {
    const auto fits_url = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
    if (token.size() >= kShortestToken && std::ranges::all_of(token, fits_url)) return token;
    return BadInput("HALYARD_DASHBOARD_TOKEN needs at least ", kShortestToken, " letters, digits, - or _");
  }
  std::string bytes(16, '\0');
  if (RAND_bytes(reinterpret_cast<unsigned char*>(bytes.data()), bytes.size()) != 1) {
    return Failure("cannot draw a random token");
  }
  return absl::BytesToHexString(bytes);
}

}  // namespace halyard
