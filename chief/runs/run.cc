#include "chief/runs/run.h"

#include <cmath>

#include "base/console.h"
#include "base/trace.h"
#include "chief/footprint.h"
#include "chief/interrupt.h"
#include "chief/runs/checkpointer.h"
#include "chief/runs/early_stopping.h"
#include "chief/runs/histograms.h"
#include "chief/runs/lease_times.h"
#include "chief/runs/manifest.h"
#include "chief/runs/run_log.h"
#include "chief/runs/scores.h"
#include "chief/runs/stand.h"
#include "chief/watch/bottleneck.h"
#include "optim/learning_rate.h"
#include "optim/update_plan.h"
#include "worker/lease.h"

namespace halyard {
namespace {

// The chief acts only between leases. At this length they cost a few parts in a thousand, and it still answers
// promptly.
constexpr double kLeaseSeconds = 0.25;
constexpr int kMostLeaseGrowth = 16;
constexpr double kLogSeconds = 0.4;

int64_t NextMultiple(int64_t step, int64_t interval) {
  return interval > 0 ? (step / interval + 1) * interval : kNoEnd;
}

class Runner {
 public:
  Runner(const ChiefContext& context, const proto::Job& job, Path folder, ProgressLine& line, const TrialTerms& terms)
      : context_(context),
        schedule_(context.data.ScheduleFor(job)),
        job_(WithScheduleInSteps(job, schedule_)),
        folder_(std::move(folder)),
        line_(line),
        terms_(terms),
        checkpoints_(folder_),
        end_(std::min(terms.StopStep(schedule_), LastStep(job, schedule_))),
        stand_({context, job_, model_, checkpoints_, line.prefix(), [this] { return terms_.CheckWithin(Seconds()); }}),
        live_(context.live, terms.in_study() ? std::optional(terms.trial) : std::nullopt) {}

  absl::Status Conduct() {
    ASSIGN_OR_RETURN(model_, context_.data.ModelFor(job_));
    RETURN_IF_ERROR(CheckExclusions(job_.optimizer(), model_.layout));
    do {
      RETURN_IF_ERROR(stand_.WithRecovery([this] { return Attempt(); }));
    } while (moving_);
    RETURN_IF_ERROR(ChooseReported());
    if (terms_.in_study() || !context_.data.test) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Checkpoint reported, Checkpoint::Open(checkpoints_.FolderOf(reported_->step())));
    ASSIGN_OR_RETURN(test_metrics_, stand_.ScoreCheckpoint(reported, /*tests=*/true, lease_steps_));
    return absl::OkStatus();
  }

  absl::Status EndLog(const absl::Status& status) { return log_ ? log_->End(status) : absl::OkStatus(); }

  double busy_seconds() const { return busy_seconds_; }

  Json Result(const absl::Status& status) {
    // Whatever came after the last checkpoint will be done again.
    if (absl::IsCancelled(status) && !reported_) {
      const std::vector<int64_t> steps = checkpoints_.Steps();
      const absl::StatusOr<Checkpoint> last = Checkpoint::Open(checkpoints_.FolderOf(steps.empty() ? 0 : steps.back()));
      progress_ = last.ok() ? last->manifest().progress() : proto::Progress();
    }
    const int64_t examples = schedule_.ExamplesBefore(step());
    Json metrics = MetricsAt(job_.model(), reported_.value_or(progress_));
    metrics.update(test_metrics_);
    Json result = StatusFields(status);
    result.update({{"steps", step()},
                   {"epochs", schedule_.EpochsAt(step())},
                   {"examples", examples},
                   {"seconds", Seconds()},
                   {"seconds_to_first_step", seconds_to_first_step_},
                   {"seconds_to_stand_up", stand_.seconds_to_stand_up()},
                   {"examples_per_second", examples == 0 ? 0 : examples / progress_.training_seconds()},
                   {"device", stand_.device()},
                   {"variables", stand_.resident() ? "gpu" : "cpu"},
                   {"recoveries", RecoveryCount()},
                   {"metrics", metrics}});
    if (reported_) result["checkpoint_step"] = reported_->step();
    if (job_.training().has_early_stopping()) result["stopped_early"] = progress_.early_stopping().stopped();
    result.update(context_.data.ResultFields());
    if (!terms_.in_study()) result.update(BottleneckFields(context_.live.Now().profile));
    return result;
  }

 private:
  int64_t step() const { return progress_.step(); }
  Topology& topology() const { return stand_.topology(); }
  double Seconds() const {
    // A trial is not charged for the time that others held its hosts.
    return earlier_.value_or(proto::Progress()).seconds() + stopwatch_.Seconds() -
           (terms_.in_study() ? stand_.waiting_seconds() : 0);
  }
  int RecoveryCount() const { return earlier_.value_or(proto::Progress()).recoveries() + stand_.recoveries().count(); }
  Json Metrics() const { return MetricsAt(job_.model(), progress_); }

  double SecondsLeft() const {
    return job_.training().has_max_seconds() ? job_.training().max_seconds() + uncharged_seconds_ - Seconds()
                                             : INFINITY;
  }

  bool Over() const {
    return step() >= end_ || progress_.early_stopping().stopped() || (step() > 0 && SecondsLeft() <= 0);
  }

  // The steps between two evaluations, or two looks of early stopping.
  int64_t ReviewInterval() const {
    if (job_.evaluation().has_every_steps()) return job_.evaluation().every_steps();
    return context_.data.validation || job_.training().has_early_stopping() ? schedule_.steps_per_epoch() : 0;
  }

  absl::Status Attempt() {
    absl::Status status = Train();
    // A checkpoint on its way may still be the newest to go on from, but it cannot outlast its shards.
    const absl::Status written = checkpointer_ ? checkpointer_->Drain() : absl::OkStatus();
    checkpointer_.reset();
    return written.ok() || absl::IsUnavailable(written) ? status : written;
  }

  absl::Status Resume() {
    ASSIGN_OR_RETURN(const std::optional<Checkpoint> start, checkpoints_.OpenNewestWhole());
    if (!start && terms_.reached > 0) return absl::DataLossError("its checkpoint is gone");
    progress_ = start ? start->manifest().progress() : proto::Progress();
    const bool first = !earlier_;
    if (first) earlier_ = progress_;
    if (start) RETURN_IF_ERROR(CheckIsOf(job_, model_, *start));
    if (step() > end_) {
      return BadInput(folder_.string(), " is already at step ", step(), ", past this job's end at step ", end_);
    }
    stand_.recoveries().Reach(step());
    logged_step_ = step();
    best_ = checkpoints_.FindBest();
    ASSIGN_OR_RETURN(log_, RunLog::Open(job_, folder_, terms_, step()));
    RETURN_IF_ERROR(stand_.StandUp(start ? &*start : nullptr, /*tests=*/false));
    // A user's program may take longer to import its libraries than it was given to train.
    if (first && job_.model().has_external()) uncharged_seconds_ = stand_.seconds_to_stand_up();
    histograms_.emplace(model_.layout, step());
    Show();
    checkpointer_.emplace(job_.checkpoint(), checkpoints_, topology().shards(), topology().has_room_for_snapshots(),
                          step(), terms_.pinned_step, FirstCheckpointBytes(job_.optimizer(), model_.layout));
    lease_steps_ = 1;
    line_.Start(step());
    if (!terms_.in_study()) context_.live.NoteSeconds(Seconds());
    if (first && topology().shards().resident() && job_.topology().ps() > 0 && line_.prefix().empty()) {
      Say("note: the variables live on the GPU (topology.variables), so the ps are idle");
    }
    return absl::OkStatus();
  }

  // Ends with a checkpoint: at the run's end, after an interrupt, or to move the shards.
  absl::Status Train() {
    moving_ = false;
    RETURN_IF_ERROR(Resume());
    Stopwatch since_log;
    bool over = Over();
    while (!over && CheckInterrupt().ok()) {
      if (const std::optional<std::string> reason = topology().ReasonToMove()) {
        Warn(absl::StrCat(line_.prefix(), *reason, "; moving on through a checkpoint of step ", step()));
        moving_ = true;
        break;
      }
      RETURN_IF_ERROR(terms_.CheckWithin(Seconds()));
      RETURN_IF_ERROR(topology().AdjustWorkers());
      const int64_t review_step = NextMultiple(step(), ReviewInterval());
      RETURN_IF_ERROR(Lease(std::min({end_, review_step, NextMultiple(step(), job_.checkpoint().every_steps())})));
      if (step() == review_step) RETURN_IF_ERROR(Review());
      over = Over();
      if (over) break;
      if (step() == review_step || since_log.Seconds() >= kLogSeconds) {
        since_log.Restart();
        RETURN_IF_ERROR(Log());
      }
      if (step() == review_step && IsNewBest()) RETURN_IF_ERROR(checkpointer_->HoldBest(Manifest()));
      ASSIGN_OR_RETURN(const bool due, checkpointer_->IsDue(step()));
      if (due) {
        const ScopedSpan span(line_.prefix() + "checkpoint");
        RETURN_IF_ERROR(checkpointer_->Begin(Manifest()));
      }
    }
    if (over && context_.data.validation && !IsEvaluated(progress_)) RETURN_IF_ERROR(Validate());
    RETURN_IF_ERROR(Log());
    if (over && (!terms_.in_study() || (std::isinf(terms_.stop_at) && histograms_->IsSlightBeside(Seconds()))))
      RETURN_IF_ERROR(histograms_->Write(topology().shards(), step(), log_->events()));
    const ScopedSpan span(line_.prefix() + "last checkpoint");
    RETURN_IF_ERROR(checkpointer_->SaveNow(Manifest()));
    return over ? absl::OkStatus() : CheckInterrupt();
  }

  // One lease, which ends at `limit` or sooner.
  absl::Status Lease(int64_t limit) {
    const int64_t begin = step();
    const int64_t end = std::min(limit, begin + lease_steps_);
    const int64_t epoch_start = (end - 1) / schedule_.steps_per_epoch() * schedule_.steps_per_epoch();
    const ScopedSpan span(absl::StrCat(line_.prefix(), "steps ", begin + 1, " to ", end));
    const Stopwatch lease;
    ASSIGN_OR_RETURN(Score score, topology().Train(end, epoch_start));
    const double seconds = lease.Seconds();
    busy_seconds_ += seconds;
    if (seconds_to_first_step_ == 0) seconds_to_first_step_ = SecondsSinceLaunch();
    if (epoch_start < begin) score.Add(progress_.epoch_score());
    progress_.mutable_epoch_score()->Assign(score.sums.begin(), score.sums.end());
    progress_.set_step(end);
    progress_.set_training_seconds(progress_.training_seconds() + seconds);

    const double seconds_per_step = seconds / (end - begin);
    const double fitting =
        std::min({kLeaseSeconds, SecondsLeft(),
                  job_.checkpoint().has_every_seconds() ? job_.checkpoint().every_seconds() : INFINITY}) /
        seconds_per_step;
    lease_steps_ = std::clamp<double>(fitting, 1, lease_steps_ * kMostLeaseGrowth);
    if (job_.training().mode() == proto::Training::async) {
      // Replicas take whole batches, so a lease has several for each, and none that would leave the others idle.
      lease_steps_ = std::max<int64_t>(4, lease_steps_ / topology().replicas()) * topology().replicas();
    }
    const int64_t examples = schedule_.ExamplesBefore(end) - schedule_.ExamplesBefore(begin);
    context_.live.NoteLease(TimesOfLease(context_, job_, model_, topology(), end - begin), examples);
    Show(examples / seconds);
    line_.Advance({.step = end,
                   .last_step = end_,
                   .epochs = schedule_.EpochsAt(end),
                   .loss = score.loss() / score.examples(),
                   .lease_examples = examples,
                   .lease_seconds = seconds,
                   .seconds_allowed = SecondsLeft()});
    return absl::OkStatus();
  }

  void Show(double examples_per_second = 0) {
    live_.Change([&](LiveJob::Run& run) {
      run.step = step();
      run.last_step = end_ == kNoEnd ? 0 : end_;
      run.epochs = schedule_.EpochsAt(step());
      if (examples_per_second > 0) run.examples_per_second = examples_per_second;
      run.recoveries = RecoveryCount();
      run.metrics.update(Metrics());
      run.group = topology().shards().id();
      run.workers = NamesOf(topology().replica_hosts());
      run.holders = NamesOf(topology().shards().hosts());
    });
  }

  absl::Status Validate() {
    const Stopwatch scoring;
    ASSIGN_OR_RETURN(const Score score, stand_.ScoreHeldOut(/*tests=*/false, lease_steps_));
    busy_seconds_ += scoring.Seconds();
    context_.live.NoteEvaluation(scoring.Seconds());
    if (!std::isfinite(score.loss())) return LossDiverged("the validation loss", step());
    progress_.mutable_validation_score()->Assign(score.sums.begin(), score.sums.end());
    progress_.set_validation_step(step());
    Show();
    line_.Evaluated(Metrics());
    return absl::OkStatus();
  }

  // Early stopping looks only here, so that pausing a run cannot change when it stops.
  absl::Status Review() {
    if (context_.data.validation) RETURN_IF_ERROR(Validate());
    if (job_.training().has_early_stopping()) {
      Look(job_.training().early_stopping(), step(), (step() - 1) / schedule_.steps_per_epoch(), Metrics()[monitor_],
           *progress_.mutable_early_stopping());
    }
    return absl::OkStatus();
  }

  // Whether this review's moment must be kept. A policy with intervals of its own gets no other checkpoints unasked.
  bool IsNewBest() {
    if (job_.training().early_stopping().restore_best_weights())
      return progress_.early_stopping().best_step() == step();
    const double value = Metrics()[monitor_];
    if (!checkpointer_->spaces_freely() || (best_ && !IsBetter(monitor_, value, best_->value))) return false;
    best_ = {step(), value};
    return true;
  }

  // The result is that of the last checkpoint, unless early stopping restores a better one.
  absl::Status ChooseReported() {
    const proto::EarlyStopping& rule = job_.training().early_stopping();
    const proto::StoppingState& state = progress_.early_stopping();
    if (state.stopped() && !terms_.in_study())
      Say(absl::StrCat("stopped early: ", monitor_, " was best at step ", state.best_step()));
    if (!rule.restore_best_weights() || Improves(rule, state, Metrics()[monitor_])) {
      reported_ = progress_;
    } else {
      ASSIGN_OR_RETURN(const Checkpoint best, Checkpoint::Open(checkpoints_.FolderOf(state.best_step())));
      reported_ = best.manifest().progress();
    }
    return absl::OkStatus();
  }

  absl::Status Log() {
    if (std::exchange(logged_step_, step()) == step()) return absl::OkStatus();
    Json record = {{"step", step()}, {"epoch", schedule_.EpochsAt(step())}, {"seconds", Seconds()}};
    record.update(Metrics());
    if (job_.optimizer().has_schedule()) record["learning_rate"] = LearningRateAt(job_.optimizer(), step() - 1);
    RETURN_IF_ERROR(log_->Append(record));
    return histograms_->IsDue(Seconds()) ? histograms_->Write(topology().shards(), step(), log_->events())
                                         : absl::OkStatus();
  }

  proto::Manifest Manifest() const {
    proto::Progress progress = progress_;
    progress.set_seconds(Seconds());
    progress.set_recoveries(RecoveryCount());
    return ManifestOf(job_, context_.data, model_, progress);
  }

  const ChiefContext& context_;
  const DataSchedule schedule_;
  // With its schedule in steps.
  const proto::Job job_;
  const std::string monitor_ = MonitorOf(job_);
  const Path folder_;
  ProgressLine& line_;
  const TrialTerms& terms_;
  const CheckpointStore checkpoints_;
  const int64_t end_;
  const Stopwatch stopwatch_;
  Model model_;
  Stand stand_;
  LiveJob::Entry live_;

  // As this call found it, as it is now, and of the checkpoint that the result reports.
  std::optional<proto::Progress> earlier_;
  proto::Progress progress_;
  std::optional<proto::Progress> reported_;
  Json test_metrics_ = Json::object();
  double busy_seconds_ = 0;
  double uncharged_seconds_ = 0;
  double seconds_to_first_step_ = 0;

  // Of the current topology.
  std::optional<Checkpointer> checkpointer_;
  std::optional<CheckpointStore::Best> best_;
  std::optional<RunLog> log_;
  std::optional<Histograms> histograms_;
  int64_t lease_steps_ = 1;
  int64_t logged_step_ = 0;
  bool moving_ = false;
};

}  // namespace

Json StatusFields(const absl::Status& status) {
  if (status.ok() || absl::IsCancelled(status)) return {{"status", status.ok() ? "done" : "interrupted"}};
  return {{"status", "failed"}, {"error", std::string(status.message())}};
}

RunOutcome Run(const ChiefContext& context, const proto::Job& job, const JobFolder& folder, ProgressLine& line,
               const TrialTerms& terms) {
  const proto::Job fixed = WithScheduleLength(job, context.data.ScheduleFor(job));
  Runner runner(context, fixed, folder.path(), line, terms);
  RunOutcome outcome = {folder.Begin(fixed)};
  if (outcome.status.ok()) outcome.status = runner.Conduct();
  outcome.status.Update(runner.EndLog(outcome.status));
  outcome.result = runner.Result(outcome.status);
  outcome.busy_seconds = runner.busy_seconds();
  outcome.status.Update(folder.WriteResult(outcome.result));
  if (!terms.in_study()) outcome.status = context.live.ExitStatusFor(outcome.status);
  return outcome;
}

absl::StatusOr<Json> ScoreCheckpoint(const ChiefContext& context, const proto::Job& job, const Checkpoint& checkpoint,
                                     bool tests) {
  const DataSchedule schedule = context.data.ScheduleFor(job);
  const proto::Job in_steps = WithScheduleInSteps(WithScheduleLength(job, schedule), schedule);
  ASSIGN_OR_RETURN(const Model model, context.data.ModelFor(in_steps));
  const CheckpointStore checkpoints(checkpoint.folder().parent_path().parent_path());
  return Stand({context, in_steps, model, checkpoints, "", absl::OkStatus})
      .ScoreCheckpoint(checkpoint, tests, /*lease_steps=*/1);
}

}  // namespace halyard
