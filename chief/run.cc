#include "chief/run.h"

#include <cmath>

#include "base/console.h"
#include "base/json_lines.h"
#include "chief/interrupt.h"
#include "nn/metrics.h"
#include "optim/optimizer.h"
#include "storage/checkpoint_store.h"
#include "worker/lease.h"

namespace halyard {
namespace {

// The chief acts only between leases. At this length they cost a few parts in a thousand, and it still answers
// promptly.
constexpr double kLeaseSeconds = 0.25;
constexpr int kMostLeaseGrowth = 16;
constexpr double kLogSeconds = 0.4;
// By default checkpoints take 2% of the run.
constexpr double kRunSecondsPerCheckpointSecond = 50;
constexpr double kLeastCheckpointInterval = 2;
constexpr int kMostFruitlessRecoveries = 5;

int64_t NextMultiple(int64_t step, int64_t interval) {
  return interval > 0 ? (step / interval + 1) * interval : kNoEnd;
}

class Runner {
 public:
  Runner(const ChiefContext& context, const proto::Job& job, const JobFolder& folder, int64_t stop_step,
         ProgressLine& line)
      : context_(context),
        job_(job),
        folder_(folder),
        line_(line),
        schedule_(context.data.ScheduleFor(job)),
        checkpoints_(folder.path()),
        end_(std::min(stop_step, LastStep(job, schedule_))) {}

  // The one recovery procedure, which also starts, resumes and promotes: a new topology from the last checkpoint.
  absl::Status RunWithRecovery() {
    ASSIGN_OR_RETURN(const Model model, context_.data.ModelFor(job_));
    int64_t furthest_step = 0;
    for (int fruitless = 0;; ++losses_) {
      absl::Status status = Attempt(model);
      topology_.reset();
      if (!absl::IsUnavailable(status)) return status;
      RETURN_IF_ERROR(CheckInterrupt());
      fruitless = step() > furthest_step ? 0 : fruitless + 1;
      furthest_step = std::max(furthest_step, step());
      if (fruitless == kMostFruitlessRecoveries) {
        return absl::AbortedError(absl::StrCat(status.message(), "; giving up after ", fruitless,
                                               " recoveries that got no further than step ", furthest_step));
      }
      Warn(absl::StrCat(line_.prefix(), status.message(), "; recovering from ",
                        saved_step_ > 0 ? "the checkpoint of step " : "step ", saved_step_));
      // A replica can report a dead shard before the roster hears of it.
      SleepSeconds(0.05 * (1 << fruitless));
    }
  }

  Json Result(const absl::Status& status) const {
    const int64_t examples = schedule_.ExamplesBefore(step());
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
                   {"recoveries", Recoveries()},
                   {"metrics", Metrics()}});
    result.update(context_.data.ResultFields());
    return result;
  }

 private:
  int64_t step() const { return progress_.step(); }
  double Seconds() const { return earlier_.seconds() + stopwatch_.Seconds(); }
  int Recoveries() const { return earlier_.recoveries() + losses_; }
  double SecondsLeft() const {
    return job_.training().has_max_seconds() ? job_.training().max_seconds() - Seconds() : INFINITY;
  }
  bool Over() const { return step() >= end_ || (step() > 0 && SecondsLeft() <= 0); }
  bool Evaluated() const { return progress_.validation_score_size() > 0 && progress_.validation_step() == step(); }

  int64_t EvaluationInterval() const {
    if (!context_.data.validation) return 0;
    return job_.evaluation().has_every_steps() ? job_.evaluation().every_steps() : schedule_.steps_per_epoch();
  }

  Json Metrics() const {
    Json metrics = Json::object();
    const auto add = [&](const std::string& prefix, absl::Span<const double> sums) {
      Score score;
      score.Add(sums);
      for (const auto& [name, value] : MetricsOf(job_.model(), score)) metrics[prefix + name] = value;
    };
    if (step() > 0) add("", progress_.epoch_score());
    if (Evaluated()) add("val_", progress_.validation_score());
    return metrics;
  }

  absl::Status Attempt(const Model& model) {
    RETURN_IF_ERROR(StandUp(model));
    Stopwatch since_log;
    while (!Over() && CheckInterrupt().ok()) {
      const int64_t evaluation_step = NextMultiple(step(), EvaluationInterval());
      const int64_t checkpoint_step = NextMultiple(step(), job_.checkpoint().every_steps());
      RETURN_IF_ERROR(TrainUntil(std::min({end_, evaluation_step, checkpoint_step})));
      if (Over()) break;
      if (step() == evaluation_step) RETURN_IF_ERROR(Evaluate());
      if (Evaluated() || since_log.Seconds() >= kLogSeconds) {
        since_log.Restart();
        RETURN_IF_ERROR(Log());
      }
      if (step() == checkpoint_step || CheckpointIsDue()) RETURN_IF_ERROR(Save(model.layout));
    }
    const bool over = Over();
    if (over && context_.data.validation && !Evaluated()) RETURN_IF_ERROR(Evaluate());
    RETURN_IF_ERROR(Log());
    RETURN_IF_ERROR(Save(model.layout));
    return over ? absl::OkStatus() : CheckInterrupt();
  }

  absl::Status StandUp(const Model& model) {
    ASSIGN_OR_RETURN(const std::optional<Checkpoint> start, checkpoints_.OpenNewestWhole());
    progress_ = start ? start->manifest().progress() : proto::Progress();
    if (losses_ == 0) earlier_ = progress_;
    saved_step_ = logged_step_ = step();
    if (step() > end_) {
      return BadInput(folder_.path().string(), " is already at step ", step(), ", past this job's end at step ", end_);
    }
    if (start && (start->layout().size() != model.layout.size() ||
                  start->manifest().planes_size() != PlaneNames(job_.optimizer()).size())) {
      return BadInput(start->folder().string(), " is a checkpoint of another model");
    }
    // Lines past the checkpoint are about to be written again.
    ASSIGN_OR_RETURN(log_, JsonLines::Open(folder_.path() / "metrics.jsonl",
                                           [&](const Json& record) { return record.value("step", Json()) <= step(); }));
    ASSIGN_OR_RETURN(topology_, Topology::StandUp(context_, job_, model, start ? &*start : nullptr));
    seconds_to_stand_up_ = topology_->seconds_to_stand_up();
    device_ = topology_->Device();
    variables_ = topology_->resident() ? "gpu" : "cpu";
    lease_steps_ = 1;
    since_checkpoint_.Restart();
    // A guess, until one has been timed.
    checkpoint_seconds_ = model.layout.size() * sizeof(float) * PlaneNames(job_.optimizer()).size() / 200e6;
    line_.Start(step());
    if (topology_->resident() && job_.topology().ps() > 0 && line_.prefix().empty() && losses_ == 0) {
      Say("note: the variables live on the GPU (topology.variables), so the ps are idle");
    }
    return absl::OkStatus();
  }

  // One lease, which ends at `limit` or sooner.
  absl::Status TrainUntil(int64_t limit) {
    const int64_t begin = step();
    const int64_t end = std::min(limit, begin + lease_steps_);
    const int64_t epoch_start = (end - 1) / schedule_.steps_per_epoch() * schedule_.steps_per_epoch();
    const Stopwatch lease;
    ASSIGN_OR_RETURN(Score totals, topology_->Train(begin, end, epoch_start));
    const double seconds = lease.Seconds();
    if (seconds_to_first_step_ == 0) seconds_to_first_step_ = SecondsSinceLaunch();
    if (epoch_start < begin) totals.Add(progress_.epoch_score());
    progress_.mutable_epoch_score()->Assign(totals.sums.begin(), totals.sums.end());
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
                   .loss = totals.loss() / totals.examples(),
                   .lease_examples = schedule_.ExamplesBefore(end) - schedule_.ExamplesBefore(begin),
                   .lease_seconds = seconds,
                   .seconds_allowed = SecondsLeft()});
    return absl::OkStatus();
  }

  absl::Status Evaluate() {
    // In parts that take about as long as a lease, so that a large set cannot be taken for a hang.
    const int64_t part_size =
        RoundUp(4 * lease_steps_ * job_.training().batch_size(), kEvaluationGrain * topology_->replicas());
    Score totals;
    for (const Range part : Range{0, context_.data.validation->info().examples()}.Pieces(part_size)) {
      ASSIGN_OR_RETURN(const Score scored, topology_->Evaluate(step(), part));
      totals.Add(scored.sums);
    }
    if (!std::isfinite(totals.loss())) return LossDiverged("the validation loss", step());
    progress_.mutable_validation_score()->Assign(totals.sums.begin(), totals.sums.end());
    progress_.set_validation_step(step());
    line_.Evaluated(Metrics());
    return absl::OkStatus();
  }

  absl::Status Log() {
    if (std::exchange(logged_step_, step()) == step()) return absl::OkStatus();
    Json record = {{"step", step()}, {"epoch", schedule_.EpochsAt(step())}, {"seconds", Seconds()}};
    record.update(Metrics());
    return log_->Append(record, Durability::kProcessCrash);
  }

  bool CheckpointIsDue() const {
    const proto::CheckpointPolicy& policy = job_.checkpoint();
    if (policy.has_every_seconds()) return since_checkpoint_.Seconds() >= policy.every_seconds();
    return !policy.has_every_steps() &&
           since_checkpoint_.Seconds() >=
               std::max(kLeastCheckpointInterval, checkpoint_seconds_ * kRunSecondsPerCheckpointSecond);
  }

  absl::Status Save(const Layout& layout) {
    if (saved_step_ == step()) return absl::OkStatus();
    const Stopwatch saving;
    progress_.set_seconds(Seconds());
    progress_.set_recoveries(Recoveries());
    proto::Manifest manifest;
    *manifest.mutable_progress() = progress_;
    *manifest.mutable_preparation() = context_.data.Info().preparation();
    *manifest.mutable_variables() = layout.variables();
    for (const std::string& plane : PlaneNames(job_.optimizer())) manifest.add_planes(plane);
    const Json metrics = Metrics();
    for (const auto& [name, value] : metrics.items()) (*manifest.mutable_metrics())[name] = value;
    const auto read = [&](int plane, Range range, float* values) {
      RETURN_IF_ERROR(topology_->ReadState(plane, range, values));
      // A ReLU can hide a NaN variable from the loss.
      const bool finite =
          plane > 0 || std::all_of(values, values + range.size(), [](float x) { return std::isfinite(x); });
      return finite ? absl::OkStatus() : LossDiverged("a variable", step());
    };
    RETURN_IF_ERROR(checkpoints_.Save(manifest, read, job_.checkpoint().keep()));
    saved_step_ = step();
    checkpoint_seconds_ = saving.Seconds();
    since_checkpoint_.Restart();
    return absl::OkStatus();
  }

  const ChiefContext& context_;
  const proto::Job& job_;
  const JobFolder& folder_;
  ProgressLine& line_;
  const DataSchedule schedule_;
  const CheckpointStore checkpoints_;
  const int64_t end_;
  const Stopwatch stopwatch_;

  // As this call found it, and as it is now.
  proto::Progress earlier_;
  proto::Progress progress_;
  int losses_ = 0;
  double seconds_to_first_step_ = 0;
  double seconds_to_stand_up_ = 0;
  std::string device_ = context_.device;
  std::string variables_ = "cpu";

  // Of the current attempt.
  std::unique_ptr<Topology> topology_;
  std::optional<JsonLines> log_;
  int64_t lease_steps_ = 1;
  int64_t logged_step_ = 0;
  int64_t saved_step_ = 0;
  Stopwatch since_checkpoint_;
  double checkpoint_seconds_ = 0;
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

RunOutcome Run(const ChiefContext& context, const proto::Job& job, const JobFolder& folder, int64_t stop_step,
               ProgressLine& line) {
  Runner runner(context, job, folder, stop_step, line);
  RunOutcome outcome = {folder.Begin(job)};
  if (outcome.status.ok()) outcome.status = runner.RunWithRecovery();
  outcome.result = runner.Result(outcome.status);
  outcome.status.Update(folder.WriteResult(outcome.result));
  return outcome;
}

}  // namespace halyard
