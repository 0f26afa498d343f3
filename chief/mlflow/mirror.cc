#include "chief/mlflow/mirror.h"

#include "base/clock.h"
#include "base/console.h"
#include "base/sleep.h"
#include "chief/interrupt.h"
#include "chief/mlflow/job_runs.h"

namespace halyard {
namespace {

constexpr double kFirstSeconds = 0.5;
constexpr double kUsualSeconds = 2;
constexpr double kLongestPauseSeconds = 30;
constexpr double kFinishSeconds = 120;
// A scheduler that has sent its signal will not wait long.
constexpr double kFinishSecondsOnceInterrupted = 5;
constexpr double kQuietSeconds = 3;

}  // namespace

absl::StatusOr<std::unique_ptr<MlflowMirror>> MlflowMirror::Create(const std::string& uri) {
  ASSIGN_OR_RETURN(std::unique_ptr<MlflowClient> client, MlflowClient::Create(uri));
  return std::make_unique<MlflowMirror>(std::move(client));
}

MlflowMirror::~MlflowMirror() {
  job_end_.request_stop();
  client_->Cancel();
}

void MlflowMirror::Follow(const Path& folder, const std::string& name) {
  work_ = std::async(std::launch::async, &MlflowMirror::Work, this, folder, name);
}

void MlflowMirror::Work(const Path& folder, const std::string& name) {
  JobRuns runs(*client_, folder, name);
  const std::string server = "MLflow at " + client_->uri();
  std::string url;
  absl::Status status;
  const auto sync = [&](bool over) {
    const bool was_failing = !std::exchange(status, runs.Sync(over)).ok();
    if (const std::string now = runs.Url(); !now.empty() && std::exchange(url, now) != now) Say("mlflow: " + url);
    if (status.ok() && was_failing) Warn(server + " has caught up");
    if (!status.ok() && !was_failing && !job_end_.stop_requested()) {
      Warn(absl::StrCat("warning: ", server, ": ", status.message(), "; the job goes on, and tries again"));
    }
  };
  bool has_just_failed = false;
  for (double pause = kFirstSeconds; SleepUnlessStopped(job_end_.get_token(), pause);) {
    sync(/*over=*/false);
    has_just_failed = !status.ok() && job_end_.stop_requested();
    pause = status.ok() ? kUsualSeconds : std::min(2 * pause, kLongestPauseSeconds);
  }
  // The job's end does not wait twice for a server that is silent.
  if (!has_just_failed) sync(/*over=*/true);
  if (!status.ok()) {
    Warn(absl::StrCat("warning: ", server, " lacks the end of this job (", status.message(),
                      "); the same command again sends the rest"));
  }
}

void MlflowMirror::Finish(const Path& folder, const std::string& name) {
  job_end_.request_stop();
  if (!work_.valid()) Follow(folder, name);
  const Stopwatch waiting;
  for (bool told = false; work_.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout;) {
    if (waiting.Seconds() > (CheckInterrupt().ok() ? kFinishSeconds : kFinishSecondsOnceInterrupted)) client_->Cancel();
    if (waiting.Seconds() > kQuietSeconds && !std::exchange(told, true)) {
      Warn("waiting up to 2 minutes for MLflow at " + client_->uri());
    }
  }
}

}  // namespace halyard
