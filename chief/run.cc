#include "chief/run.h"

#include <cmath>

#include "base/console.h"
#include "base/json_lines.h"
#include "base/text.h"
#include "chief/checkpointer.h"
#include "chief/early_stopping.h"
#include "chief/footprint.h"
#include "chief/interrupt.h"
#include "chief/topology.h"
#include "chief/warm_start.h"
#include "nn/metrics.h"
#include "optim/learning_rate.h"
#include "optim/optimizer.h"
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

proto::Optimizer OptimizerInSteps(const proto::Job& job, const DataSchedule& schedule) {
  return InSteps(job.optimizer(), [&](double epochs) { return schedule.StepsFor(epochs); });
}

// Gives a cosine decay its default length.
proto::Job WithScheduleLength(proto::Job job, const DataSchedule& schedule) {
  const proto::Schedule in_steps = OptimizerInSteps(job, schedule).schedule();
  if (in_steps.has_cosine() && !in_steps.cosine().has_decay_steps()) {
    job.mutable_optimizer()->mutable_schedule()->mutable_cosine()->set_decay_steps(
        std::max<int64_t>(1, LastStep(job, schedule) - in_steps.warmup_steps()));
  }
  return job;
}

int64_t StopStep(const TrialTerms& terms, const DataSchedule& schedule) {
  if (std::isinf(terms.stop_at)) return kNoEnd;
  return terms.in_steps ? std::llround(terms.stop_at) : schedule.StepsFor(terms.stop_at);
}

bool IsEvaluated(const proto::Progress& progress) {
  return progress.validation_score_size() > 0 && progress.validation_step() == progress.step();
}

void AddMetrics(const proto::Model& model, const std::string& prefix, absl::Span<const double> sums, Json& metrics) {
  Score score(ScoreSize(model));
  score.Add(sums);
  for (const auto& [name, value] : MetricsOf(model, score)) metrics[prefix + name] = value;
}

Json MetricsAt(const proto::Model& model, const proto::Progress& progress) {
  Json metrics = Json::object();
  if (progress.step() > 0) AddMetrics(model, "", progress.epoch_score(), metrics);
  if (IsEvaluated(progress)) AddMetrics(model, "val_", progress.validation_score(), metrics);
  return metrics;
}

class Runner {
 public:
  Runner(const ChiefContext& context, const proto::Job& job, Path folder, ProgressLine& line,
         const std::optional<TrialTerms>& trial)
      : context_(context),
        job_(job),
        folder_(std::move(folder)),
        line_(line),
        is_trial_(trial.has_value()),
        terms_(trial.value_or(TrialTerms())),
        schedule_(context.data.ScheduleFor(job)),
        checkpoints_(folder_),
        end_(std::min(StopStep(terms_, schedule_), LastStep(job, schedule_))),
        recoveries_(context.roster, context.cluster.wait_seconds()) {
    *job_.mutable_optimizer() = OptimizerInSteps(job, schedule_);
  }

  absl::Status Conduct() {
    ASSIGN_OR_RETURN(model_, context_.data.ModelFor(job_));
    RETURN_IF_ERROR(CheckExclusions(job_.optimizer(), model_.layout));
    do {
      RETURN_IF_ERROR(WithRecovery([this] { return Train(); }));
    } while (moving_);
    RETURN_IF_ERROR(ChooseReported());
    if (is_trial_ || !context_.data.test) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Checkpoint reported, Checkpoint::Open(checkpoints_.FolderOf(reported_->step())));
    ASSIGN_OR_RETURN(test_metrics_, Test(reported, /*tests=*/true));
    return absl::OkStatus();
  }

  absl::StatusOr<Json> Test(const Checkpoint& checkpoint, bool tests) {
    ASSIGN_OR_RETURN(model_, context_.data.ModelFor(job_));
    Json metrics = Json::object();
    RETURN_IF_ERROR(WithRecovery([&] {
      RETURN_IF_ERROR(StandUp(&checkpoint, tests));
      const proto::JobDataInfo sets = context_.data.Info();
      ASSIGN_OR_RETURN(const Score score, ScoreAll((tests ? sets.test() : sets.validation()).examples()));
      AddMetrics(job_.model(), tests ? "test_" : "val_", score.sums, metrics);
      return absl::OkStatus();
    }));
    return metrics;
  }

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
                   {"seconds_to_stand_up", seconds_to_stand_up_},
                   {"examples_per_second", examples == 0 ? 0 : examples / progress_.training_seconds()},
                   {"device", device_},
                   {"variables", variables_},
                   {"recoveries", RecoveryCount()},
                   {"metrics", metrics}});
    if (reported_) result["checkpoint_step"] = reported_->step();
    if (job_.training().has_early_stopping()) result["stopped_early"] = progress_.early_stopping().stopped();
    result.update(context_.data.ResultFields());
    return result;
  }

 private:
  int64_t step() const { return progress_.step(); }
  double Seconds() const {
    return earlier_.value_or(proto::Progress()).seconds() + stopwatch_.Seconds() - waiting_seconds_;
  }
  int RecoveryCount() const { return earlier_.value_or(proto::Progress()).recoveries() + recoveries_.count(); }
  Json Metrics() const { return MetricsAt(job_.model(), progress_); }

  double SecondsLeft() const {
    return job_.training().has_max_seconds() ? job_.training().max_seconds() - Seconds() : INFINITY;
  }

  bool Over() const {
    return step() >= end_ || progress_.early_stopping().stopped() || (step() > 0 && SecondsLeft() <= 0);
  }

  // The steps between two evaluations, or two looks of early stopping.
  int64_t ReviewInterval() const {
    if (job_.evaluation().has_every_steps()) return job_.evaluation().every_steps();
    return context_.data.validation || job_.training().has_early_stopping() ? schedule_.steps_per_epoch() : 0;
  }

  std::string Monitor() const {
    return job_.training().has_early_stopping() ? job_.training().early_stopping().monitor() : "val_loss";
  }

  // Runs `attempt` again for as long as its shards are lost. Start, resume, promotion and such a loss are all the same:
  // a new topology from a checkpoint.
  absl::Status WithRecovery(absl::FunctionRef<absl::Status()> attempt) {
    while (true) {
      absl::Status status = attempt();
      // A checkpoint on its way may still be the newest to go on from, but it cannot outlast its shards.
      if (const absl::Status written = checkpointer_ ? checkpointer_->Drain() : absl::OkStatus();
          !written.ok() && !absl::IsUnavailable(written)) {
        status = written;
      }
      checkpointer_.reset();
      const std::unique_ptr<Topology> topology = std::move(topology_);
      if (!absl::IsUnavailable(status)) return status;
      RETURN_IF_ERROR(CheckInterrupt());
      if (const HostHandle* lost = topology->LostShardHost()) {
        status = Lost("lost ", lost->Name());
        RETURN_IF_ERROR(recoveries_.AfterLoss(*lost));
      } else if (!recoveries_.on_probation()) {
        RETURN_IF_ERROR(recoveries_.AfterCut(status));
      }
      const std::vector<int64_t> saved = checkpoints_.Steps();
      Warn(absl::StrCat(line_.prefix(), status.message(), "; recovering from ",
                        saved.empty() ? "the start" : absl::StrCat("the checkpoint of step ", saved.back()),
                        recoveries_.on_probation() ? ", with hosts to itself at first" : ""));
    }
  }

  absl::Status StandUp(const Checkpoint* start, bool tests) {
    const Stopwatch waiting;
    const auto check = [this] { return terms_.CheckWithin(Seconds()); };
    ASSIGN_OR_RETURN(topology_, Topology::Place({context_, job_, model_, recoveries_, line_.prefix(), tests, check}));
    if (is_trial_) waiting_seconds_ += waiting.Seconds();
    const Stopwatch standing_up;
    RETURN_IF_ERROR(topology_->Start(start != nullptr ? start->manifest().progress().step() : 0));
    const ShardSet& shards = topology_->shards();
    if (start != nullptr) {
      RETURN_IF_ERROR(shards.Restore(*start));
    } else if (job_.training().has_warm_start()) {
      RETURN_IF_ERROR(ReadWarmStart(job_.training().warm_start(), model_.layout,
                                    [&](Range piece, const float* values) { return shards.Write(0, piece, values); }));
    }
    seconds_to_stand_up_ = standing_up.Seconds();
    device_ = topology_->Device();
    variables_ = shards.resident() ? "gpu" : "cpu";
    return absl::OkStatus();
  }

  absl::Status CheckContinues(const Checkpoint& start) const {
    const auto same = [](const proto::Variable& a, const proto::Variable& b) {
      return a.name() == b.name() && std::ranges::equal(a.shape(), b.shape());
    };
    if (!std::ranges::equal(start.manifest().variables(), model_.layout.variables(), same) ||
        !std::ranges::equal(start.manifest().planes(), PlaneNames(job_.optimizer()))) {
      return BadInput(start.folder().string(), " is a checkpoint of another model");
    }
    if (step() <= end_) return absl::OkStatus();
    return BadInput(folder_.string(), " is already at step ", step(), ", past this job's end at step ", end_);
  }

  absl::Status Resume() {
    ASSIGN_OR_RETURN(const std::optional<Checkpoint> start, checkpoints_.OpenNewestWhole());
    if (!start && terms_.reached > 0) return absl::DataLossError("its checkpoint is gone");
    progress_ = start ? start->manifest().progress() : proto::Progress();
    const bool first = !earlier_;
    if (first) earlier_ = progress_;
    if (start) RETURN_IF_ERROR(CheckContinues(*start));
    recoveries_.Reach(step());
    logged_step_ = step();
    best_ = checkpoints_.FindBest();
    // Lines past the checkpoint are about to be written again.
    ASSIGN_OR_RETURN(log_, JsonLines::Open(folder_ / "metrics.jsonl",
                                           [&](const Json& record) { return record.value("step", Json()) <= step(); }));
    RETURN_IF_ERROR(StandUp(start ? &*start : nullptr, /*tests=*/false));
    checkpointer_.emplace(job_.checkpoint(), checkpoints_, topology_->shards(), topology_->has_room_for_snapshots(),
                          step(), terms_.pinned_step, ShardBytes(job_.optimizer(), {0, model_.layout.size()}));
    lease_steps_ = 1;
    line_.Start(step());
    if (first && topology_->shards().resident() && job_.topology().ps() > 0 && line_.prefix().empty()) {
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
      if (const std::optional<std::string> reason = topology_->ReasonToMove()) {
        Warn(absl::StrCat(line_.prefix(), *reason, "; moving on through a checkpoint of step ", step()));
        moving_ = true;
        break;
      }
      RETURN_IF_ERROR(terms_.CheckWithin(Seconds()));
      RETURN_IF_ERROR(topology_->AdjustWorkers());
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
      if (due) RETURN_IF_ERROR(checkpointer_->Begin(Manifest()));
    }
    if (over && context_.data.validation && !IsEvaluated(progress_)) RETURN_IF_ERROR(Validate());
    RETURN_IF_ERROR(Log());
    RETURN_IF_ERROR(checkpointer_->SaveNow(Manifest()));
    return over ? absl::OkStatus() : CheckInterrupt();
  }

  // One lease, which ends at `limit` or sooner.
  absl::Status Lease(int64_t limit) {
    const int64_t begin = step();
    const int64_t end = std::min(limit, begin + lease_steps_);
    const int64_t epoch_start = (end - 1) / schedule_.steps_per_epoch() * schedule_.steps_per_epoch();
    const Stopwatch lease;
    ASSIGN_OR_RETURN(Score score, topology_->Train(end, epoch_start));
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
    // Async replicas take whole batches, so a lease must have some for each, however slow they are.
    const int least = job_.training().mode() == proto::Training::async ? 4 * topology_->replicas() : 1;
    lease_steps_ = std::max<double>(least, std::min<double>(fitting, lease_steps_ * kMostLeaseGrowth));
    line_.Advance({.step = end,
                   .last_step = end_,
                   .epochs = schedule_.EpochsAt(end),
                   .loss = score.loss() / score.examples(),
                   .lease_examples = schedule_.ExamplesBefore(end) - schedule_.ExamplesBefore(begin),
                   .lease_seconds = seconds,
                   .seconds_allowed = SecondsLeft()});
    return absl::OkStatus();
  }

  absl::StatusOr<Score> ScoreAll(int64_t examples) {
    // In parts that take about as long as a lease, so that a large set cannot be taken for a hang.
    const int64_t part_size =
        RoundUp(4 * lease_steps_ * job_.training().batch_size(), kEvaluationGrain * topology_->replicas());
    const Stopwatch scoring;
    Score total;
    for (const Range part : Range{0, examples}.Pieces(part_size)) {
      ASSIGN_OR_RETURN(const Score scored, topology_->Evaluate(part));
      total.Add(scored.sums);
    }
    busy_seconds_ += scoring.Seconds();
    return total;
  }

  absl::Status Validate() {
    ASSIGN_OR_RETURN(const Score score, ScoreAll(context_.data.Info().validation().examples()));
    if (!std::isfinite(score.loss())) return LossDiverged("the validation loss", step());
    progress_.mutable_validation_score()->Assign(score.sums.begin(), score.sums.end());
    progress_.set_validation_step(step());
    line_.Evaluated(Metrics());
    return absl::OkStatus();
  }

  // Early stopping looks only here, so that pausing a run cannot change when it stops.
  absl::Status Review() {
    if (context_.data.validation) RETURN_IF_ERROR(Validate());
    if (job_.training().has_early_stopping()) {
      Look(job_.training().early_stopping(), step(), (step() - 1) / schedule_.steps_per_epoch(), Metrics()[Monitor()],
           *progress_.mutable_early_stopping());
    }
    return absl::OkStatus();
  }

  // Whether this review's moment must be kept. A policy with intervals of its own gets no other checkpoints unasked.
  bool IsNewBest() {
    if (job_.training().early_stopping().restore_best_weights())
      return progress_.early_stopping().best_step() == step();
    const double value = Metrics()[Monitor()];
    if (!checkpointer_->spaces_freely() || (best_ && !IsBetter(Monitor(), value, best_->value))) return false;
    best_ = {step(), value};
    return true;
  }

  // The result is that of the last checkpoint, unless early stopping restores a better one.
  absl::Status ChooseReported() {
    const proto::EarlyStopping& rule = job_.training().early_stopping();
    const proto::StoppingState& state = progress_.early_stopping();
    if (state.stopped() && !is_trial_)
      Say(absl::StrCat("stopped early: ", Monitor(), " was best at step ", state.best_step()));
    if (!rule.restore_best_weights() || Improves(rule, state, Metrics()[Monitor()])) {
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
    return log_->Append(record, Durability::kProcessCrash);
  }

  proto::Manifest Manifest() const {
    proto::Manifest manifest;
    *manifest.mutable_progress() = progress_;
    manifest.mutable_progress()->set_seconds(Seconds());
    manifest.mutable_progress()->set_recoveries(RecoveryCount());
    *manifest.mutable_preparation() = context_.data.Info().preparation();
    *manifest.mutable_variables() = model_.layout.variables();
    for (const std::string& plane : PlaneNames(job_.optimizer())) manifest.add_planes(plane);
    const Json metrics = Metrics();
    for (const auto& [name, value] : metrics.items()) (*manifest.mutable_metrics())[name] = value;
    manifest.set_monitor(Monitor());
    return manifest;
  }

  const ChiefContext& context_;
  // With its schedule in steps.
  proto::Job job_;
  const Path folder_;
  ProgressLine& line_;
  const bool is_trial_;
  const TrialTerms terms_;
  const DataSchedule schedule_;
  const CheckpointStore checkpoints_;
  const int64_t end_;
  const Stopwatch stopwatch_;
  Model model_;
  Recoveries recoveries_;

  // As this call found it, as it is now, and of the checkpoint that the result reports.
  std::optional<proto::Progress> earlier_;
  proto::Progress progress_;
  std::optional<proto::Progress> reported_;
  Json test_metrics_ = Json::object();
  double busy_seconds_ = 0;
  // For a trial, the time that other trials held its hosts.
  double waiting_seconds_ = 0;
  double seconds_to_first_step_ = 0;
  double seconds_to_stand_up_ = 0;
  std::string device_ = context_.device;
  std::string variables_ = "cpu";

  // Of the current topology.
  std::unique_ptr<Topology> topology_;
  std::optional<Checkpointer> checkpointer_;
  std::optional<CheckpointStore::Best> best_;
  std::optional<JsonLines> log_;
  int64_t lease_steps_ = 1;
  int64_t logged_step_ = 0;
  bool moving_ = false;
};

}  // namespace

int64_t LastStep(const proto::Job& job, const DataSchedule& schedule) {
  const proto::Training& training = job.training();
  return std::min(training.has_epochs() ? schedule.StepsFor(training.epochs()) : kNoEnd,
                  training.has_max_steps() ? training.max_steps() : kNoEnd);
}

Json StatusFields(const absl::Status& status) {
  if (status.ok() || absl::IsCancelled(status)) return {{"status", status.ok() ? "done" : "interrupted"}};
  return {{"status", "failed"}, {"error", std::string(status.message())}};
}

absl::Status TrialTerms::CheckWithin(double seconds) const {
  if (seconds <= max_seconds) return check();
  return absl::AbortedError(absl::StrCat("it timed out after ", TimeSpan(max_seconds), " (tune.max_trial_seconds)"));
}

RunOutcome Run(const ChiefContext& context, const proto::Job& job, const JobFolder& folder, ProgressLine& line,
               const std::optional<TrialTerms>& trial) {
  const proto::Job fixed = WithScheduleLength(job, context.data.ScheduleFor(job));
  Runner runner(context, fixed, folder.path(), line, trial);
  RunOutcome outcome = {folder.Begin(fixed)};
  if (outcome.status.ok()) outcome.status = runner.Conduct();
  outcome.result = runner.Result(outcome.status);
  outcome.busy_seconds = runner.busy_seconds();
  outcome.status.Update(folder.WriteResult(outcome.result));
  return outcome;
}

absl::StatusOr<Json> ScoreCheckpoint(const ChiefContext& context, const proto::Job& job, const Checkpoint& checkpoint,
                                     bool tests) {
  ProgressBoard board;
  ProgressLine line(board, "");
  const Path folder = checkpoint.folder().parent_path().parent_path();
  return Runner(context, WithScheduleLength(job, context.data.ScheduleFor(job)), folder, line, std::nullopt)
      .Test(checkpoint, tests);
}

}  // namespace halyard
