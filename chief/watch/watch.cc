#include "chief/watch/watch.h"

#include "base/console.h"
#include "chief/mlflow/mirror.h"
#include "chief/report/settings.h"
#include "chief/watch/prometheus.h"
#include "chief/watch/status.h"
#include "chief/watch/timeline.h"
#include "chief/web/dashboard.h"
#include "chief/web/page.h"
#include "rpc/health.h"

namespace halyard {
namespace {

// A live page asks about once a second.
constexpr double kPageSeconds = 2.5;

void WarnIfFailed(const absl::Status& status) {
  if (!status.ok()) Warn(absl::StrCat("warning: ", status.message()));
}

}  // namespace

Watch::Watch(const proto::Cluster& cluster, const Roster& roster) : cluster_(cluster), roster_(roster) {}

Watch::~Watch() = default;

absl::Status Watch::Start(const WatchOptions& options) {
  trace_ = options.trace;
  if (!options.mlflow.empty()) {
    ASSIGN_OR_RETURN(mlflow_, MlflowMirror::Create(options.mlflow));
  }
  if (options.metrics) RETURN_IF_ERROR(In("--metrics", ServeMetrics(*options.metrics)));
  return options.dashboard ? In("--dashboard", ServeDashboard(*options.dashboard)) : absl::OkStatus();
}

absl::Status Watch::ServeMetrics(const Address& address) {
  const auto page = [this](const HttpRequest&) {
    return HttpReply{kPrometheusType, PrometheusText(cluster_, roster_, live_)};
  };
  ASSIGN_OR_RETURN(metrics_, HttpServer::Start(address, /*token=*/"", {{"GET /metrics", page}}));
  Say("metrics: " + metrics_->Url("/metrics"));
  return absl::OkStatus();
}

absl::Status Watch::ServeDashboard(const Address& address) {
  const auto locate = [this](const std::string&) -> absl::StatusOr<Path> {
    const std::lock_guard lock(mutex_);
    return folder_;
  };
  const auto ask = [this](const Path&, const Json& request) {
    absl::StatusOr<Json> answer = Answer(request);
    const std::lock_guard lock(mutex_);
    since_page_asked_.emplace();
    end_is_shown_ = ended_ && absl::IsUnavailable(answer.status());
    return answer;
  };
  ASSIGN_OR_RETURN(dashboard_, StartDashboard(address, {locate, ask}));
  return absl::OkStatus();
}

void Watch::BeginJob(const Path& folder, const std::string& name, const ChiefCard& card) {
  WarnIfFailed(card.Write(folder));
  const std::lock_guard lock(mutex_);
  folder_ = folder;
  name_ = PublicName(name);
}

void Watch::BeginWork() {
  has_worked_ = true;
  SetReady(true);
  if (trace_) timeline_ = std::make_unique<Timeline>(roster_);
  if (mlflow_) mlflow_->Follow(folder_, name_);
}

void Watch::EndJob() {
  if (timeline_) WarnIfFailed(std::exchange(timeline_, nullptr)->Write(folder_ / "trace.json"));
  for (const Path& folder : {folder_, folder_ / "best"}) {
    if (Exists(folder / "job.json") && Exists(folder / "folder.json") &&
        (has_worked_ || !Exists(folder / kReportFile))) {
      WarnIfFailed(In(kReportFile, WriteReport(folder, folder / kReportFile)));
    }
  }
  WarnIfFailed(ChiefCard::Remove(folder_));
  SetReady(false);
  {
    const std::lock_guard lock(mutex_);
    ended_ = true;
  }
  if (mlflow_) mlflow_->Finish(folder_, name_);
  LetPagesCatchUp();
}

void Watch::LetPagesCatchUp() {
  for (const Stopwatch waiting; waiting.Seconds() < kPageSeconds; SleepSeconds(0.02)) {
    const std::lock_guard lock(mutex_);
    if (!since_page_asked_ || end_is_shown_ || since_page_asked_->Seconds() > kPageSeconds) return;
  }
}

absl::StatusOr<Json> Watch::Answer(const Json& request) {
  std::unique_lock lock(mutex_);
  if (ended_) return Lost("the job has ended");
  Json status = {{"folder", name_}};
  lock.unlock();
  if (TextIn(request, "ask") == "status") {
    status.update(StatusOf(cluster_, roster_, live_));
    return status;
  }
  if (TextIn(request, "ask") != "stop") return BadInput("the chief does not know that request");
  if (request.contains("trial")) {
    const Json& trial = request["trial"];
    if (!trial.is_number_integer() || trial != trial.get<int>()) return BadInput("a trial is a whole number");
    RETURN_IF_ERROR(live_.StopTrial(trial));
  } else {
    live_.StopJob();
  }
  return Json::object();
}

}  // namespace halyard
