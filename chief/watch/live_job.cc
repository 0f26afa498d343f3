#include "chief/watch/live_job.h"

#include <csignal>

#include "base/console.h"

namespace halyard {

LiveJob::Entry::Entry(LiveJob& job, std::optional<int> trial) : job_(job) {
  const std::lock_guard lock(job_.mutex_);
  run_ = job_.state_.runs.insert(job_.state_.runs.end(), {.trial = trial});
}

LiveJob::Entry::~Entry() {
  const std::lock_guard lock(job_.mutex_);
  job_.state_.runs.erase(run_);
}

void LiveJob::Entry::Change(const std::function<void(Run&)>& change) {
  const std::lock_guard lock(job_.mutex_);
  change(*run_);
}

LiveJob::State LiveJob::Now() const {
  const std::lock_guard lock(mutex_);
  State state = state_;
  state.seconds += since_seconds_.Seconds();
  return state;
}

void LiveJob::NoteSeconds(double seconds) {
  const std::lock_guard lock(mutex_);
  state_.seconds = seconds;
  since_seconds_.Restart();
}

void LiveJob::NoteLease(const LeaseTimes& times, int64_t examples) {
  const std::lock_guard lock(mutex_);
  state_.profile.Add(times);
  state_.examples += examples;
}

void LiveJob::NoteEvaluation(double seconds) {
  const std::lock_guard lock(mutex_);
  state_.profile.evaluation_seconds += seconds;
}

void LiveJob::NoteStudy(Study study) {
  const std::lock_guard lock(mutex_);
  state_.study = std::move(study);
}

absl::Status LiveJob::StopTrial(int trial) {
  const std::lock_guard lock(mutex_);
  if (!state_.study || !state_.study->running.contains(trial)) return BadInput("trial ", trial, " is not running");
  stopped_trials_.insert(trial);
  return absl::OkStatus();
}

absl::Status LiveJob::CheckTrial(int trial) const {
  const std::lock_guard lock(mutex_);
  return stopped_trials_.contains(trial) ? absl::AbortedError(kStopped) : absl::OkStatus();
}

void LiveJob::StopJob() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(stopped_, true)) return;
  Warn("a user has asked to stop; the same command resumes the job");
  std::raise(SIGTERM);
}

absl::Status LiveJob::ExitStatusFor(const absl::Status& status) const {
  const std::lock_guard lock(mutex_);
  return stopped_ && absl::IsCancelled(status) ? absl::OkStatus() : status;
}

}  // namespace halyard
