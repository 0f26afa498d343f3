#include "chief/studies/study.h"

#include <numeric>
#include <shared_mutex>
#include <thread>

#include "base/console.h"
#include "chief/commands/command_run.h"
#include "chief/interrupt.h"
#include "chief/report/study_report.h"
#include "chief/sizing.h"
#include "chief/studies/study_folder.h"
#include "chief/studies/study_result.h"
#include "chief/watch/bottleneck.h"
#include "job/tune_spec.h"

namespace halyard {
namespace {

// A command with a typing error should not use up a study's time.
constexpr int kMostFailuresBeforeAnyResult = 30;
constexpr int kMostEarlierTrials = 1000;
// When the last trials outnumber the lanes they take turns, in this many slices each, so that all end together.
constexpr int kSlices = 6;
constexpr double kLeastSliceSeconds = 0.1;

// Any other failure, such as a full disk or a cluster that is gone, would meet every trial and says nothing of this
// one.
bool IsTrialsOwnFault(const absl::Status& status) {
  return absl::IsOutOfRange(status) || absl::IsInvalidArgument(status) || absl::IsAborted(status) ||
         absl::IsResourceExhausted(status);
}

class Study {
 public:
  Study(const ChiefContext& context, const JobFolder& lock, StudyFolder folder)
      : context_(context),
        lock_(lock),
        folder_(std::move(folder)),
        job_(folder_.job()),
        tune_(job_.tune()),
        tuner_(folder_.log().tuner()),
        earlier_seconds_(folder_.log().seconds()),
        earlier_budget_(folder_.log().budget_spent()) {
    for (const Assignment& assignment : tuner_.running()) queue_.push_back(WorkFor(assignment));
    for (const Trial& trial : tuner_.trials()) {
      if (trial.has_checkpoint) checkpoint_bytes_[trial.id] = folder_.CheckpointBytes(trial.id);
    }
  }

  RunOutcome Conduct() {
    Say(DescribePlan(job_, tuner_));
    context_.live.NoteSeconds(Seconds());
    NoteBest();
    {
      std::vector<std::jthread> lanes(tune_.parallel_trials());
      for (std::jthread& lane : lanes) lane = std::jthread([this] { RunAssignments(); });
    }
    const double busy = busy_seconds_ / (tune_.parallel_trials() * stopwatch_.Seconds());
    const std::optional<std::string> limit = ReachedLimit();
    if (status_.ok() && limit) Say("the study has reached " + *limit);
    if (status_.ok()) status_ = DeleteCheckpoints(tuner_.TakeLosers(/*all=*/true));
    Json figures = {{"seconds", Seconds()},
                    {"seconds_to_first_step", seconds_to_first_step_},
                    {"examples_per_second", board_.ExamplesPerSecond()},
                    {"busy_fraction", busy}};
    figures.update(BottleneckFields(context_.live.Now().profile));
    RunOutcome outcome = ConcludeStudy(context_, folder_, status_, figures);
    outcome.status = context_.live.ExitStatusFor(outcome.status);
    return outcome;
  }

 private:
  // An assignment that is not being run, and how far it has come.
  struct Work {
    Assignment assignment;
    double at = 0;
  };

  double Seconds() const { return earlier_seconds_ + stopwatch_.Seconds(); }
  bool OutOfTime() const { return tune_.has_max_seconds() && Seconds() >= tune_.max_seconds(); }

  Work WorkFor(const Assignment& assignment) const {
    return {assignment, assignment.repeat > 0 ? 0 : tuner_.trials()[assignment.trial].reached()};
  }

  int64_t StoredBytes() const {
    return std::accumulate(checkpoint_bytes_.begin(), checkpoint_bytes_.end(), int64_t{0},
                           [](int64_t sum, const auto& entry) { return sum + entry.second; });
  }

  std::optional<std::string> ReachedLimit() const {
    if (tuner_.reached_target()) return "its target";
    if (over_cap_) return "tune.max_checkpoint_bytes, with no other checkpoint left to delete";
    return OutOfTime() && (!queue_.empty() || tuner_.starts_more_trials()) ? std::optional("tune.max_seconds")
                                                                           : std::nullopt;
  }

  void RunAssignments() {
    std::unique_lock lock(mutex_);
    while (true) {
      status_.Update(CheckInterrupt());
      if (status_.ok() && !stopping_) status_ = FillQueue();
      Show();
      if (!status_.ok() || stopping_ || tuner_.reached_target() || over_cap_ || OutOfTime()) break;
      if (!queue_.empty()) {
        ++busy_lanes_;
        status_.Update(RunNext(lock));
        --busy_lanes_;
        changed_.notify_all();
      } else if (busy_lanes_ > 0) {
        changed_.wait(lock);
      } else {
        return;
      }
    }
    // After Ctrl-C the other trials checkpoint first.
    if (CheckInterrupt().ok()) stopping_ = true;
    changed_.notify_all();
  }

  // While new trials start, each decision waits for the latest results. After that, it looks ahead.
  absl::Status FillQueue() {
    all_are_queued_ = false;
    while (!OutOfTime() && !over_cap_ &&
           queue_.size() < (tuner_.starts_more_trials() || job_.has_command() ? 1 : tune_.parallel_trials() + 1)) {
      const std::optional<Assignment> assignment = tuner_.Ask();
      all_are_queued_ = !assignment;
      if (!assignment) break;
      RETURN_IF_ERROR(folder_.log().RecordStart(*assignment, Seconds()));
      queue_.push_back(WorkFor(*assignment));
    }
    return absl::OkStatus();
  }

  // By the pace of its earlier rungs; 0 for a new trial.
  double SecondsFor(const Assignment& assignment, double budget) const {
    const double reached = tuner_.trials()[assignment.trial].reached();
    return reached == 0 ? 0 : budget * folder_.log().FiguresOf(assignment.trial).seconds / reached;
  }

  // Pausing costs a built-in model a few milliseconds, and changes none of its results.
  double StopOf(const Work& work) const {
    const double budget = work.assignment.budget;
    const double slice = std::max(1.0, std::floor((budget - WorkFor(work.assignment).at) / kSlices));
    const bool takes_turns = all_are_queued_ && !queue_.empty() && !job_.has_command() &&
                             !tune_.scheduler().has_none() && Covers(budget, tuner_.rungs().back()) &&
                             SecondsFor(work.assignment, slice) >= kLeastSliceSeconds;
    return takes_turns ? std::min(budget, std::floor(work.at) + slice) : budget;
  }

  // The order is checkpoint, log, tuner: a crash at any point loses no result and counts none twice.
  absl::Status RunNext(std::unique_lock<std::mutex>& lock) {
    // New trials go first, since promotions wait for their results; then the longest.
    const auto next = std::ranges::max_element(queue_, {}, [&](const Work& work) {
      return std::pair(-work.assignment.budget, SecondsFor(work.assignment, work.assignment.budget - work.at));
    });
    const Work work = *next;
    const Assignment& assignment = work.assignment;
    queue_.erase(next);
    const double stop = StopOf(work);
    const TrialTerms terms = TermsOf(assignment, stop);
    const absl::StatusOr<proto::Job> job = folder_.JobOf(assignment);
    lock.unlock();
    RunOutcome outcome = job.ok() ? RunTrial(assignment, *job, terms) : RunOutcome{job.status()};
    lock.lock();

    busy_seconds_ += outcome.busy_seconds;
    const double first_step = outcome.result.value("seconds_to_first_step", 0.0);
    if (first_step > 0 && (seconds_to_first_step_ == 0 || first_step < seconds_to_first_step_))
      seconds_to_first_step_ = first_step;
    const bool stopped = absl::IsCancelled(outcome.status) && CheckInterrupt().ok();
    if (stopped || (outcome.status.ok() && stop < assignment.budget)) {
      queue_.push_back({assignment, stopped ? work.at : stop});
      return absl::OkStatus();
    }
    if (absl::IsDataLoss(outcome.status) && terms.reached > 0) {
      Warn(absl::StrCat("trial ", assignment.trial, " is not promoted: ", outcome.status.message()));
      RETURN_IF_ERROR(folder_.log().RecordCheckpointGone(assignment, Seconds()));
      return DeleteCheckpoints({assignment.trial});
    }
    if (!outcome.status.ok() && !IsTrialsOwnFault(outcome.status)) return outcome.status;
    outcome.result.update(StatusFields(outcome.status));
    RETURN_IF_ERROR(folder_.log().RecordResult(assignment, outcome.result, Seconds()));
    RETURN_IF_ERROR(Tidy(assignment));
    Announce(assignment, outcome.result);
    if (outcome.status.message() == LiveJob::kStopped) return absl::OkStatus();
    failures_ = outcome.status.ok() || failures_ < 0 ? -1 : failures_ + 1;
    if (failures_ == kMostFailuresBeforeAnyResult && tuner_.Best() == nullptr) stopping_ = true;
    return absl::OkStatus();
  }

  TrialTerms TermsOf(const Assignment& assignment, double stop) const {
    TrialTerms terms = {.trial = assignment.trial, .in_steps = BudgetIsInSteps(job_)};
    if (!Covers(stop, tuner_.rungs().back())) terms.stop_at = stop;
    if (assignment.repeat == 0) {
      terms.reached = tuner_.trials()[assignment.trial].reached();
      terms.pinned_step = folder_.log().FiguresOf(assignment.trial).checkpoint_step;
      terms.earlier_seconds = folder_.log().FiguresOf(assignment.trial).seconds;
    }
    if (tune_.has_max_trial_seconds()) terms.max_seconds = tune_.max_trial_seconds();
    terms.check = [this, trial = assignment.trial] {
      return stopping_ || OutOfTime() ? absl::CancelledError("the study has ended") : context_.live.CheckTrial(trial);
    };
    terms.events_folder = folder_.EventsFolderOf(assignment);
    terms.parameters = tuner_.ParametersOf(tuner_.trials()[assignment.trial]);
    return terms;
  }

  RunOutcome RunTrial(const Assignment& assignment, proto::Job job, const TrialTerms& terms) {
    const absl::StatusOr<JobFolder> folder = JobFolder::Open(folder_.FolderOf(assignment), job, lock_.fingerprint());
    if (!folder.ok()) return {Failure(folder.status().message())};
    ProgressLine line(board_, absl::StrCat("trial ", assignment.trial));
    if (job.has_command()) return RunProgram(context_, job, *folder, line.prefix(), terms, tune_.objective());
    FitTraining(job);
    std::shared_lock beside_others(cluster_use_);
    RunOutcome outcome = Run(context_, job, *folder, line, terms);
    beside_others.unlock();
    // A card's memory may have run out because of a trial beside this one.
    if (!absl::IsResourceExhausted(outcome.status) || tune_.parallel_trials() == 1) return outcome;
    Warn(absl::StrCat(line.prefix(), outcome.status.message(), "; it will be tried once more, alone"));
    const std::unique_lock alone(cluster_use_);
    return Run(context_, job, *folder, line, terms);
  }

  absl::Status DeleteCheckpoints(const std::vector<int>& trials) {
    for (const int trial : trials) {
      checkpoint_bytes_.erase(trial);
      RETURN_IF_ERROR(folder_.DeleteCheckpoints({trial}));
    }
    return absl::OkStatus();
  }

  // After a result, deletes the checkpoints that are of no more use or do not fit.
  absl::Status Tidy(const Assignment& ended) {
    if (ended.repeat > 0) return folder_.DeleteCheckpoints(ended);
    const Trial& trial = tuner_.trials()[ended.trial];
    if (trial.error) {
      RETURN_IF_ERROR(DeleteCheckpoints({trial.id}));
    } else {
      ASSIGN_OR_RETURN(checkpoint_bytes_[trial.id], folder_.Trim(trial));
    }
    RETURN_IF_ERROR(DeleteCheckpoints(tuner_.TakeLosers()));
    while (tune_.has_max_checkpoint_bytes() && StoredBytes() > tune_.max_checkpoint_bytes()) {
      const std::optional<int> worst = tuner_.TakeWorst();
      // Those of trials that are being promoted are judged when they end.
      over_cap_ = !worst && checkpoint_bytes_.size() == 1;
      if (!worst) break;
      RETURN_IF_ERROR(DeleteCheckpoints({*worst}));
    }
    return absl::OkStatus();
  }

  void NoteBest() {
    const Trial* best = tuner_.Best();
    best_objective_ = best != nullptr ? tuner_.ObjectiveOf(*best) : std::nullopt;
  }

  void Show() const {
    LiveJob::Study study = {tuner_.objective(), static_cast<int>(tuner_.trials().size()), tuner_.planned_trials(),
                            best_objective_};
    for (const Assignment& assignment : tuner_.running()) study.running.insert(assignment.trial);
    context_.live.NoteStudy(std::move(study));
  }

  void Announce(const Assignment& assignment, const Json& result) {
    NoteBest();
    Say(DescribeResult(job_, tuner_, assignment, result));
    board_.SetHeading(
        Forecast(job_, tuner_,
                 {.seconds = Seconds(),
                  .budget_spent = folder_.log().budget_spent(),
                  .budget_per_second = (folder_.log().budget_spent() - earlier_budget_) / stopwatch_.Seconds(),
                  .checkpoint_bytes = StoredBytes(),
                  .checkpoints = static_cast<int>(checkpoint_bytes_.size())}));
  }

  const ChiefContext& context_;
  const JobFolder& lock_;
  // Guarded by `mutex_`, but for its paths.
  StudyFolder folder_;
  const proto::Job& job_;
  const proto::Tune& tune_;
  Tuner& tuner_;
  const double earlier_seconds_;
  const double earlier_budget_;
  const Stopwatch stopwatch_;
  ProgressBoard board_;
  std::shared_mutex cluster_use_;
  // Running trials end at once.
  std::atomic<bool> stopping_ = false;

  // Guards all below, and the tuner.
  std::mutex mutex_;
  std::condition_variable changed_;
  absl::Status status_;
  std::vector<Work> queue_;
  // The tuner has nothing more to hand out now.
  bool all_are_queued_ = false;
  int busy_lanes_ = 0;
  // Of the trials that have any.
  std::map<int, int64_t> checkpoint_bytes_;
  bool over_cap_ = false;
  std::optional<double> best_objective_;
  // Since this start, or -1 after a result.
  int failures_ = 0;
  double busy_seconds_ = 0;
  double seconds_to_first_step_ = 0;
};

absl::StatusOr<StudyFolder> OpenStudy(const proto::Job& job, Tuner tuner, const JobFolder& lock) {
  RETURN_IF_ERROR(lock.Begin(job));
  ASSIGN_OR_RETURN(StudyFolder folder, StudyFolder::Open(lock.path(), job, std::move(tuner)));
  if (job.tune().has_start_from() && folder.tuner().trials().empty()) {
    ASSIGN_OR_RETURN(const std::vector<Json> earlier, EarlierTrials(job.tune(), folder.tuner().space()));
    RETURN_IF_ERROR(folder.log().RecordEarlier(earlier));
  }
  return folder;
}

}  // namespace

absl::StatusOr<std::vector<Json>> EarlierTrials(const proto::Tune& tune, const Space& space) {
  constexpr char kWhere[] = "tune.start_from";
  ASSIGN_OR_RETURN(const StudyFolder earlier, In(kWhere, StudyFolder::Read(tune.start_from())));
  const proto::Tune& own = earlier.job().tune();
  if (own.objective() != tune.objective() || own.direction() != tune.direction()) {
    return BadInput(kWhere, ": that study's objective is to ", proto::Tune::Direction_Name(own.direction()), " ",
                    own.objective());
  }
  std::vector<const Trial*> ranked = earlier.tuner().Leaderboard();
  std::erase_if(ranked, [&](const Trial* trial) {
    return (trial->results.empty() && !trial->error) || !space.Parse(earlier.tuner().ParametersOf(*trial));
  });
  if (ranked.empty() || ranked[0]->error)
    return BadInput(kWhere, ": none of that study's results lies in this one's space");
  // Thinned evenly past the best, so that places keep their meaning.
  std::vector<Json> parameters;
  for (size_t place = 0; place < ranked.size();
       place += place < 10 ? 1 : DivideUp<size_t>(ranked.size(), kMostEarlierTrials)) {
    parameters.push_back(earlier.tuner().ParametersOf(*ranked[place]));
  }
  return parameters;
}

RunOutcome RunStudy(const ChiefContext& context, const proto::Job& job, Tuner tuner, const JobFolder& folder) {
  absl::StatusOr<StudyFolder> opened = OpenStudy(job, std::move(tuner), folder);
  return opened.ok() ? Study(context, folder, *std::move(opened)).Conduct() : RunOutcome{opened.status()};
}

}  // namespace halyard
