#include "chief/study.h"

#include <shared_mutex>
#include <thread>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/console.h"
#include "base/text.h"
#include "chief/checkpoint_choice.h"
#include "chief/interrupt.h"
#include "chief/report/summary.h"
#include "chief/sizing.h"
#include "job/job.h"
#include "job/proto_json.h"
#include "storage/checkpoint_store.h"
#include "tuner/study_log.h"

namespace halyard {
namespace {

// Any other failure, such as a full disk or a cluster that is gone, would meet every trial and says nothing of this
// one.
bool IsTrialsOwnFault(const absl::Status& status) {
  return absl::IsOutOfRange(status) || absl::IsInvalidArgument(status) || absl::IsAborted(status) ||
         absl::IsResourceExhausted(status);
}

class Study {
 public:
  Study(const ChiefContext& context, const proto::Job& job, Tuner tuner, const JobFolder& folder, StudyLog log)
      : context_(context), job_(job), folder_(folder), tuner_(std::move(tuner)), log_(std::move(log)) {}

  RunOutcome Conduct() {
    Say(absl::StrCat("successive halving of ", Count(job_.tune().max_trials(), "trial"), " on ",
                     job_.tune().objective(), ", ", job_.tune().parallel_trials(), " at a time; rungs at ",
                     absl::StrJoin(tuner_.rungs(), ", "), " ", Unit(), "s"));
    {
      std::vector<std::jthread> lanes(job_.tune().parallel_trials());
      for (std::jthread& lane : lanes) lane = std::jthread([this] { RunAssignments(); });
    }
    if (status_.ok() && tuner_.Best() == nullptr) {
      status_ = Failure("every trial failed; trial 0: ", tuner_.trials()[0].error.value_or(""));
    }
    if (tuner_.Best() != nullptr) status_.Update(WriteBest(*tuner_.Best()));
    return {status_, Result()};
  }

 private:
  bool RungsAreSteps() const { return job_.tune().scheduler().successive_halving().has_min_steps(); }
  absl::string_view Unit() const { return RungsAreSteps() ? "step" : "epoch"; }
  Path FolderOf(int trial) const { return folder_.path() / "trials" / absl::StrCat(trial); }

  void RunAssignments() {
    std::unique_lock lock(mutex_);
    while (status_.ok()) {
      const std::optional<Assignment> assignment = tuner_.Ask();
      if (assignment) {
        status_.Update(Complete(*assignment, lock));
        finished_one_.notify_all();
      } else if (tuner_.running() > 0) {
        finished_one_.wait(lock);
      } else {
        return;
      }
    }
  }

  // The order is checkpoint, log, tuner: a crash at any point loses no result and counts none twice.
  absl::Status Complete(const Assignment& assignment, std::unique_lock<std::mutex>& lock) {
    const Json parameters = tuner_.trials()[assignment.trial].parameters;
    ASSIGN_OR_RETURN(const TrialResult* logged, log_.Find(assignment, parameters));
    if (logged != nullptr) {
      Tell(assignment, *logged);
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(CheckInterrupt());
    lock.unlock();
    const RunOutcome outcome = RunTrial(assignment, parameters);
    lock.lock();
    if (!outcome.status.ok() && !IsTrialsOwnFault(outcome.status)) return outcome.status;
    TrialResult result = {.epochs = outcome.result.value("epochs", 0.0)};
    if (outcome.status.ok()) {
      result.metrics = outcome.result["metrics"];
    } else {
      result.error = std::string(outcome.status.message());
    }
    RETURN_IF_ERROR(log_.Record(assignment, parameters, result));
    const double first_step = outcome.result.value("seconds_to_first_step", 0.0);
    if (first_step > 0 && (seconds_to_first_step_ == 0 || first_step < seconds_to_first_step_)) {
      seconds_to_first_step_ = first_step;
    }
    budget_run_ += Tell(assignment, result);
    Announce(assignment, parameters, result);
    return absl::OkStatus();
  }

  RunOutcome RunTrial(const Assignment& assignment, const Json& parameters) {
    absl::StatusOr<proto::Job> job = TrialJob(job_, parameters);
    if (!job.ok()) return {job.status(), Json::object()};
    const absl::StatusOr<JobFolder> folder =
        JobFolder::Open(FolderOf(assignment.trial), *job, context_.data.Fingerprint());
    if (!folder.ok()) return {Failure(folder.status().message())};
    FitTraining(*job);
    ProgressLine line(board_, absl::StrCat("trial ", assignment.trial));
    const int64_t stop_step =
        RungsAreSteps() ? assignment.budget : context_.data.ScheduleFor(*job).StepsFor(assignment.budget);
    std::shared_lock beside_others(cluster_use_);
    RunOutcome outcome = Run(context_, *job, *folder, stop_step, line);
    beside_others.unlock();
    // A card's memory may have run out because of a trial beside this one.
    if (!absl::IsResourceExhausted(outcome.status) || job_.tune().parallel_trials() == 1) return outcome;
    Warn(absl::StrCat(line.prefix(), outcome.status.message(), "; it will be tried once more, alone"));
    const std::unique_lock alone(cluster_use_);
    return Run(context_, *job, *folder, stop_step, line);
  }

  // Returns the budget that the assignment added to its trial.
  double Tell(const Assignment& assignment, const TrialResult& result) {
    const size_t rung = tuner_.trials()[assignment.trial].costs.size();
    if (result.error) {
      tuner_.TellFailure(assignment.trial, *result.error);
    } else {
      tuner_.Tell(assignment.trial, result.metrics.value(job_.tune().objective(), std::nan("")));
    }
    results_[assignment.trial] = result;
    const double added = assignment.budget - (rung == 0 ? 0 : tuner_.rungs()[rung - 1]);
    budget_spent_ += added;
    return added;
  }

  void Announce(const Assignment& assignment, const Json& parameters, const TrialResult& result) {
    const std::string& objective = job_.tune().objective();
    Say(absl::StrFormat(
        "trial %d to %s %g: %s  (%s)", assignment.trial, Unit(), assignment.budget,
        result.error ? "failed: " + *result.error : MetricsText({{objective, result.metrics[objective]}}),
        ParametersText(parameters)));
    const double planned = std::max(tuner_.PlannedBudget(), budget_spent_);
    const Trial* best = tuner_.Best();
    board_.SetHeading(
        absl::StrFormat("study%s %.0f%%  %s  about %s left",
                        OutputIsTerminal() ? " " + Bar(budget_spent_ / planned) : "", 100 * budget_spent_ / planned,
                        best ? "best " + MetricsText({{objective, *tuner_.ObjectiveOf(*best)}}) : "no result yet",
                        TimeSpan(stopwatch_.Seconds() / budget_run_ * (planned - budget_spent_))));
  }

  // The winner's folder with the checkpoint that its result reports, and a job with none of the defaults that tie it to
  // this topology.
  absl::Status WriteBest(const Trial& winner) const {
    const Path from = FolderOf(winner.id);
    const Path partial = folder_.path() / "best.partial";
    const absl::StatusOr<Checkpoint> reported = OpenChosenCheckpoint(from, std::nullopt);
    if (!reported.ok()) return Failure("the winner's checkpoint is gone: ", reported.status().message());
    RETURN_IF_ERROR(RemoveTree(partial));
    RETURN_IF_ERROR(
        CopyTree(reported->folder(), CheckpointStore(partial).FolderOf(reported->manifest().progress().step())));
    for (const char* name : {"folder.json", "metrics.jsonl", "result.json"}) {
      RETURN_IF_ERROR(CopyTree(from / name, partial / name));
    }
    ASSIGN_OR_RETURN(proto::Job job, TrialJob(job_, winner.parameters));
    // A share of a card was for the study's sake.
    if (const double gpus = job.topology().gpus_per_worker(); gpus > 0 && gpus < 1) {
      job.mutable_topology()->set_gpus_per_worker(1.0 / job.topology().workers());
    }
    RETURN_IF_ERROR(WriteJsonFile(partial / "job.json", ToJson(job)));
    RETURN_IF_ERROR(RemoveTree(folder_.path() / "best"));
    return RenameDurably(partial, folder_.path() / "best");
  }

  Json Describe(const Trial& trial, int rank) const {
    const auto result = results_.find(trial.id);
    const std::optional<double> objective = trial.error ? std::nullopt : tuner_.ObjectiveOf(trial);
    Json entry = {{"id", trial.id}};
    entry.update(StatusFields(trial.error     ? Failure(*trial.error)
                              : trial.running ? absl::CancelledError()
                                              : absl::OkStatus()));
    entry.update({{"parameters", trial.parameters},
                  {"epochs", result == results_.end() ? 0 : result->second.epochs},
                  {"objective", objective ? Json(*objective) : Json()},
                  {"rank", rank}});
    return entry;
  }

  Json Result() const {
    Json trials(tuner_.trials().size(), nullptr);
    std::map<std::string, int64_t> sums;
    int rank = 0;
    for (const Trial* trial : tuner_.Leaderboard()) {
      trials[trial->id] = Describe(*trial, ++rank);
      const Json own = ReadJsonFile(FolderOf(trial->id) / "result.json").value_or(Json::object());
      for (const char* name : {"steps", "examples", "recoveries"}) sums[name] += own.value(name, int64_t{0});
    }
    const Trial* best = tuner_.Best();
    Json result = StatusFields(status_);
    result.update({{"steps", sums["steps"]},
                   {"examples", sums["examples"]},
                   {"seconds", stopwatch_.Seconds()},
                   {"seconds_to_first_step", seconds_to_first_step_},
                   {"examples_per_second", board_.ExamplesPerSecond()},
                   {"device", context_.device},
                   {"recoveries", sums["recoveries"]},
                   {"metrics", best ? results_.at(best->id).metrics : Json::object()},
                   {"objective", job_.tune().objective()},
                   {"best", best ? trials[best->id] : Json()},
                   {"trials", trials}});
    return result;
  }

  const ChiefContext& context_;
  const proto::Job& job_;
  const JobFolder& folder_;
  const Stopwatch stopwatch_;
  ProgressBoard board_;
  std::shared_mutex cluster_use_;

  // Guards all below.
  std::mutex mutex_;
  std::condition_variable finished_one_;
  Tuner tuner_;
  StudyLog log_;
  absl::Status status_;
  // Each trial's latest.
  std::map<int, TrialResult> results_;
  // Over all trials, and the part of it that was run since this start.
  double budget_spent_ = 0;
  double budget_run_ = 0;
  double seconds_to_first_step_ = 0;
};

}  // namespace

RunOutcome RunStudy(const ChiefContext& context, const proto::Job& job, Tuner tuner, const JobFolder& folder) {
  if (const absl::Status begun = folder.Begin(job); !begun.ok()) return {begun};
  absl::StatusOr<StudyLog> log = StudyLog::Open(folder.path() / "study.jsonl");
  if (!log.ok()) return {log.status()};
  RunOutcome outcome = Study(context, job, std::move(tuner), folder, *std::move(log)).Conduct();
  outcome.status.Update(folder.WriteResult(outcome.result));
  return outcome;
}

}  // namespace halyard
