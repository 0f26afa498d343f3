#pragma once

#include <deque>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "proto/job.pb.h"
#include "tuner/schedule/schedule.h"
#include "tuner/search/search.h"

namespace halyard {

// Train a trial until it has had `budget` epochs or steps in all.
struct Assignment {
  int trial = 0;
  double budget = 0;
  // If not 0, a finalist's setting is trained from the start, with the job's seed plus this.
  int repeat = 0;

  auto operator<=>(const Assignment&) const = default;
};

// A study as a state machine: it is asked for work and told results, and knows nothing of clusters or files.
// Not thread-safe.
class Tuner {
 public:
  // Checks that the space's paths and values fit the job. The job's own setting is tried first if it lies in the space.
  static absl::StatusOr<Tuner> Create(const proto::Job& study);

  // Before the first Ask: an earlier study's settings, best first.
  void LearnFrom(std::vector<Setting> earlier);

  // Nothing means wait for a running assignment or, if there is none, that the study is over.
  std::optional<Assignment> Ask();

  // Takes note of an assignment that was made before a resume, as if Ask had returned it. An error if it makes no
  // sense.
  absl::Status Recall(const Assignment& assignment, const Setting& setting);

  // Each of these ends an assignment. An objective that is not finite counts as a failure.
  void Tell(const Assignment& assignment, double objective);
  void TellFailure(const Assignment& assignment, std::string error);
  // It was not run, because the checkpoint that it should go on from is gone.
  void TellCheckpointGone(const Assignment& assignment);

  // Trials whose checkpoints should be deleted now: those that will not go on and are not among the best. With `all`,
  // every waiting trial but the best, as at the study's end.
  std::vector<int> TakeLosers(bool all = false);
  // The worst waiting trial that has a checkpoint, unless that is the best.
  std::optional<int> TakeWorst();
  void ForgetCheckpoint(int trial) { trials_[trial].has_checkpoint = false; }

  const std::string& objective() const { return tune_.objective(); }
  int factor() const { return factor_; }
  const Space& space() const { return *space_; }
  const std::vector<Trial>& trials() const { return trials_; }
  const std::set<Assignment>& running() const { return running_; }
  const std::vector<double>& rungs() const { return schedule_->rungs(); }
  Json ParametersOf(const Trial& trial) const { return space_->ToJson(trial.setting); }
  bool starts_more_trials() const { return trials_.size() < most_trials_; }
  bool reached_target() const { return target_trial_.has_value(); }
  // Nothing if only time or a target ends the study.
  std::optional<int> planned_trials() const {
    return most_trials_ < kMostTrials ? std::optional(most_trials_) : std::nullopt;
  }
  Schedule::Forecast Plan(int trials) const;

  // Best first: a trial that reached the target, finalists by their mean, and then as RanksBefore says.
  std::vector<const Trial*> Leaderboard() const;
  // The first there that has a checkpoint, or null.
  const Trial* Best() const;

  // At the trial's last rung.
  std::optional<double> ObjectiveOf(const Trial& trial) const;
  double ObjectiveOfCost(double cost) const { return sign_ * cost; }
  // The mean of a finalist's repeats, once all have ended; NaN if one failed.
  std::optional<double> MeanOfRepeats(const Trial& trial) const;

 private:
  std::optional<Setting> NextSetting();
  std::optional<Assignment> NextRepeat() const;
  Assignment Begin(const Assignment& assignment);
  void AddTrial(Setting setting);
  bool Precedes(const Trial& a, const Trial& b) const;
  std::vector<const Trial*> TopWithCheckpoints(size_t count, bool by_repeats) const;

  proto::Tune tune_;
  // On the heap, since the search refers to it.
  std::unique_ptr<const Space> space_;
  std::unique_ptr<Search> search_;
  std::unique_ptr<Schedule> schedule_;
  int factor_ = 1;
  // 1 to minimize, -1 to maximize.
  double sign_ = 1;
  int most_trials_ = 0;
  std::deque<Setting> first_settings_;
  std::vector<Setting> earlier_;

  std::vector<Trial> trials_;
  // Hashes of the trials' settings.
  absl::flat_hash_set<uint64_t> tried_;
  std::set<Assignment> running_;
  std::optional<int> target_trial_;
  // While a study that was enlarged searches again, its earlier finalists have no advantage.
  bool finals_begun_ = false;
  // Costs of the repeats that have ended; infinite for a failure.
  std::map<Assignment, double> repeats_;
};

}  // namespace halyard
