#include "chief/web/dashboard.h"

#include <mutex>

#include "base/clock.h"
#include "base/console.h"
#include "chief/web/job_view.h"
#include "chief/web/page.h"

namespace halyard {
namespace {

// However large a study and however many pages are open, reading it takes at most a twentieth of a core.
constexpr double kSecondsKeptPerSecondSpent = 20;

// The view that was last asked for. Thread-safe.
class ViewCache {
 public:
  absl::StatusOr<std::string> TextOf(const Path& folder) {
    const std::lock_guard lock(mutex_);
    const bool has_result = Exists(folder / "result.json");
    if (folder != folder_ || has_result != has_result_ || age_.Seconds() >= kSecondsKeptPerSecondSpent * cost_) {
      const Stopwatch reading;
      // A chief writes job.json once it has its data and its hosts.
      ASSIGN_OR_RETURN(const Json view, folder.empty() || !Exists(folder / "job.json") ? Json() : JobView(folder));
      text_ = JsonText(view);
      folder_ = folder;
      has_result_ = has_result;
      cost_ = reading.Seconds();
      age_.Restart();
    }
    return text_;
  }

 private:
  std::mutex mutex_;
  Path folder_;
  bool has_result_ = false;
  std::string text_;
  double cost_ = 0;
  Stopwatch age_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> StartDashboard(const Address& address, const JobSource& source) {
  const auto views = std::make_shared<ViewCache>();
  HttpServer::Routes routes = source.list_routes;
  routes["GET /"] = [mode = routes.empty() ? "live" : "serve"](const HttpRequest&) {
    return HttpReply{"text/html; charset=utf-8", Page({{"mode", mode}})};
  };
  routes["GET /api/job"] = [=](const HttpRequest& request) -> absl::StatusOr<HttpReply> {
    ASSIGN_OR_RETURN(const Path folder, source.locate(request.job));
    ASSIGN_OR_RETURN(std::string view, views->TextOf(folder));
    return HttpReply::OfJsonText(std::move(view));
  };
  routes["GET /api/status"] = [=](const HttpRequest& request) -> absl::StatusOr<HttpReply> {
    ASSIGN_OR_RETURN(const Path folder, source.locate(request.job));
    const absl::StatusOr<Json> status = source.ask(folder, {{"ask", "status"}});
    if (status.ok()) return HttpReply::OfJsonText(JsonText(*status));
    if (!absl::IsUnavailable(status.status())) return status.status();
    // A chief exits after this answer, so the page could not ask for the last view by itself.
    ASSIGN_OR_RETURN(const std::string view, views->TextOf(folder));
    return HttpReply::OfJsonText(absl::StrCat(R"({"status":"ended","view":)", view, "}"));
  };
  routes["POST /api/stop"] = [=](const HttpRequest& request) -> absl::StatusOr<HttpReply> {
    ASSIGN_OR_RETURN(const Path folder, source.locate(request.job));
    ASSIGN_OR_RETURN(Json order, ParseJson(request.body));
    // A slip of the pen must not stop a whole study.
    if (!order.is_object() || order.size() != order.count("trial")) return BadInput(R"(send {} or {"trial": N})");
    order["ask"] = "stop";
    ASSIGN_OR_RETURN(const Json answer, source.ask(folder, order));
    return HttpReply::OfJsonText(JsonText(answer));
  };
  ASSIGN_OR_RETURN(const std::string token, AccessToken());
  ASSIGN_OR_RETURN(std::unique_ptr<HttpServer> server, HttpServer::Start(address, token, routes));
  Say("dashboard: " + server->Url("/?token=" + token));
  if (!address.IsLoopback()) Warn("warning: the dashboard is open to the network, and its token travels unencrypted");
  return server;
}

}  // namespace halyard
