#include "tuner/tuner.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "job/tune_spec.h"
#include "tuner/job_space.h"

namespace halyard {
namespace {

constexpr size_t kEarlierSettingsTriedFirst = 3;

uint64_t HashOf(const Setting& setting) {
  return StableHash({reinterpret_cast<const char*>(setting.data()), setting.size() * sizeof(double)});
}

std::unique_ptr<Schedule> ScheduleOf(const proto::Job& study) {
  const proto::Scheduler& scheduler = study.tune().scheduler();
  const double last = WholeBudget(study);
  if (scheduler.has_none()) return NewAsha(last, last, 2);
  const proto::Rungs& rungs = RungsOf(scheduler);
  const auto create = scheduler.has_asha() ? NewAsha : scheduler.has_hyperband() ? NewHyperband : NewSuccessiveHalving;
  return create(rungs.has_min_steps() ? rungs.min_steps() : rungs.min_epochs(), last, rungs.factor());
}

std::unique_ptr<Search> SearchOf(const proto::Tune& tune, const Space& space) {
  if (tune.search().has_grid()) return NewGridSearch(space, tune.search().grid().points());
  if (tune.search().has_random()) return NewRandomSearch(space, tune.seed());
  return NewTpeSearch(space, tune.seed(), tune.search().tpe().random_trials());
}

// The grid's size, or that of a finite space, if it is less than `most`.
int CountSettings(const proto::Tune& tune, const Space& space, int most) {
  const auto continuous = [](const Axis& axis) { return std::isinf(axis.count()); };
  if (!tune.search().has_grid() && std::ranges::any_of(space.axes(), continuous)) return most;
  int count = 0;
  for (std::vector<int64_t> cursor; count < most && space.NextOnGrid(tune.search().grid().points(), cursor);) ++count;
  return count;
}

bool IsOnGrid(const Space& space, const Setting& setting, int points) {
  for (size_t index = 0; index < setting.size(); ++index) {
    const Axis& axis = space.axes()[index];
    if (setting[index] == kInactive || !std::isinf(axis.count())) continue;
    if (axis.GridValue(std::lround(axis.UnitOf(setting[index]) * (points - 1)), points) != setting[index]) return false;
  }
  return true;
}

}  // namespace

absl::StatusOr<Tuner> Tuner::Create(const proto::Job& study) {
  Tuner tuner;
  const proto::Tune& tune = tuner.tune_ = study.tune();
  ASSIGN_OR_RETURN(Space space, Space::Create(tune));
  RETURN_IF_ERROR(In("tune.space", CheckFits(space, study)));
  tuner.space_ = std::make_unique<Space>(std::move(space));
  tuner.search_ = SearchOf(tune, *tuner.space_);
  tuner.schedule_ = ScheduleOf(study);
  tuner.factor_ = RungsOf(tune.scheduler()).factor();
  tuner.sign_ = tune.direction() == proto::Tune::maximize ? -1 : 1;
  const bool open_ended = tune.has_max_seconds() || tune.has_target();
  const int natural = open_ended ? 0 : std::min(tuner.schedule_->NaturalTrials(), kMostTrials - 1);
  tuner.most_trials_ = CountSettings(tune, *tuner.space_,
                                     tune.has_max_trials() ? tune.max_trials()
                                     : natural > 0         ? natural
                                                           : kMostTrials);
  if (!tune.has_max_trials() && tuner.most_trials_ == kMostTrials &&
      (!open_ended || tune.scheduler().has_successive_halving())) {
    return BadInput("tune: needs an end; give max_trials",
                    tune.scheduler().has_successive_halving() ? "" : ", max_seconds or target");
  }
  if (std::optional<Setting> own = OwnSetting(*tuner.space_, study)) tuner.first_settings_.push_back(*std::move(own));
  return tuner;
}

void Tuner::LearnFrom(std::vector<Setting> earlier) {
  earlier_ = std::move(earlier);
  std::copy_n(earlier_.begin(), std::min(earlier_.size(), kEarlierSettingsTriedFirst),
              std::back_inserter(first_settings_));
}

std::optional<Setting> Tuner::NextSetting() {
  const auto was_tried = [&](const Setting& setting) { return tried_.contains(HashOf(setting)); };
  for (; !first_settings_.empty(); first_settings_.pop_front()) {
    const Setting& setting = first_settings_.front();
    if (!was_tried(setting) &&
        (!tune_.search().has_grid() || IsOnGrid(*space_, setting, tune_.search().grid().points())))
      return setting;
  }
  return search_->Suggest({trials_, earlier_, factor_, rungs().back(), was_tried});
}

void Tuner::AddTrial(Setting setting) {
  tried_.insert(HashOf(setting));
  trials_.push_back({.id = static_cast<int>(trials_.size()), .setting = std::move(setting)});
}

Assignment Tuner::Begin(const Assignment& assignment) {
  running_.insert(assignment);
  finals_begun_ = assignment.repeat > 0;
  if (assignment.repeat == 0) {
    trials_[assignment.trial].running = true;
    trials_[assignment.trial].assigned = assignment.budget;
  }
  return assignment;
}

std::optional<Assignment> Tuner::Ask() {
  if (reached_target()) return std::nullopt;
  const int most_trials = std::max<int>(most_trials_, trials_.size());
  if (const auto promotion = schedule_->Decide(trials_, most_trials).promotion)
    return Begin({promotion->trial, promotion->budget});
  if (starts_more_trials()) {
    std::optional<Setting> setting = NextSetting();
    if (!setting) {
      most_trials_ = trials_.size();
      return Ask();
    }
    AddTrial(*std::move(setting));
    return Begin({trials_.back().id, schedule_->FirstRung(trials_.back().id)});
  }
  finals_begun_ = tune_.has_finalists() && !std::ranges::contains(running_, 0, &Assignment::repeat);
  const std::optional<Assignment> repeat = finals_begun_ ? NextRepeat() : std::nullopt;
  return repeat ? std::optional(Begin(*repeat)) : std::nullopt;
}

std::optional<Assignment> Tuner::NextRepeat() const {
  const std::vector<const Trial*> finalists = TopWithCheckpoints(tune_.finalists().count(), /*by_repeats=*/false);
  for (int repeat = 1; repeat <= tune_.finalists().seeds() && finalists.size() > 1; ++repeat) {
    for (const Trial* trial : finalists) {
      const Assignment assignment = {trial->id, rungs().back(), repeat};
      if (!repeats_.contains(assignment) && !running_.contains(assignment)) return assignment;
    }
  }
  return std::nullopt;
}

absl::Status Tuner::Recall(const Assignment& assignment, const Setting& setting) {
  if (assignment.trial < 0 || assignment.trial > trials_.size() || assignment.repeat < 0 || !(assignment.budget > 0)) {
    return Failure("it has no such trial");
  }
  if (assignment.trial == trials_.size()) AddTrial(setting);
  Trial& trial = trials_[assignment.trial];
  if (trial.setting != setting) return Failure("trial ", trial.id, " has had other parameters");
  if (assignment.repeat == 0 &&
      (assignment.budget <= trial.reached() || (trial.running && assignment.budget != trial.assigned))) {
    return Failure("trial ", trial.id, " cannot go to that budget now");
  }
  Begin(assignment);
  return absl::OkStatus();
}

void Tuner::Tell(const Assignment& assignment, double objective) {
  if (!std::isfinite(objective)) return TellFailure(assignment, absl::StrCat("its objective is ", objective));
  running_.erase(assignment);
  const double cost = sign_ * objective;
  if (assignment.repeat > 0) {
    repeats_[assignment] = cost;
    return;
  }
  Trial& trial = trials_[assignment.trial];
  trial.results.push_back({assignment.budget, cost});
  trial.running = false;
  trial.has_checkpoint = true;
  if (tune_.has_target() && cost <= sign_ * tune_.target() && !target_trial_) target_trial_ = trial.id;
}

void Tuner::TellFailure(const Assignment& assignment, std::string error) {
  running_.erase(assignment);
  if (assignment.repeat > 0) {
    repeats_[assignment] = INFINITY;
    return;
  }
  constexpr size_t kLongestError = 1000;
  Trial& trial = trials_[assignment.trial];
  error.resize(std::min(error.size(), kLongestError));
  trial.error = std::move(error);
  trial.running = trial.has_checkpoint = false;
}

void Tuner::TellCheckpointGone(const Assignment& assignment) {
  running_.erase(assignment);
  Trial& trial = trials_[assignment.trial];
  trial.assigned = trial.reached();
  trial.running = trial.has_checkpoint = false;
}

std::optional<double> Tuner::MeanOfRepeats(const Trial& trial) const {
  if (!finals_begun_) return std::nullopt;
  double sum = 0;
  for (int repeat = 1; repeat <= tune_.finalists().seeds(); ++repeat) {
    const auto found = repeats_.find({trial.id, rungs().back(), repeat});
    if (found == repeats_.end()) return std::nullopt;
    sum += found->second;
  }
  return std::isfinite(sum) ? sign_ * sum / tune_.finalists().seeds() : NAN;
}

bool Tuner::Precedes(const Trial& a, const Trial& b) const {
  const auto key = [&](const Trial& trial) {
    const double mean = MeanOfRepeats(trial).value_or(NAN);
    return std::pair(trial.id != target_trial_ || trial.error, std::isnan(mean) ? INFINITY : sign_ * mean);
  };
  return key(a) != key(b) ? key(a) < key(b) : RanksBefore(a, b);
}

std::vector<const Trial*> Tuner::TopWithCheckpoints(size_t count, bool by_repeats) const {
  std::vector<const Trial*> top;
  for (const Trial& trial : trials_) {
    if (trial.has_checkpoint) top.push_back(&trial);
  }
  count = std::min(count, top.size());
  std::ranges::partial_sort(top, top.begin() + count, [&](const Trial* a, const Trial* b) {
    return by_repeats ? Precedes(*a, *b) : RanksBefore(*a, *b);
  });
  top.resize(count);
  return top;
}

std::vector<int> Tuner::TakeLosers(bool all) {
  std::vector<int> losers;
  if (all) {
    for (const Trial& trial : trials_) {
      if (trial.CanGoOn()) losers.push_back(trial.id);
    }
  } else {
    losers = schedule_->Decide(trials_, std::max<int>(most_trials_, trials_.size())).losers;
  }
  if (losers.empty()) return losers;
  const int kept = std::max(tune_.keep_trials(), tune_.has_finalists() ? tune_.finalists().count() : 0);
  absl::flat_hash_set<int> best;
  for (const Trial* trial : TopWithCheckpoints(kept, /*by_repeats=*/true)) best.insert(trial->id);
  std::erase_if(losers, [&](int id) { return best.contains(id); });
  for (const int id : losers) ForgetCheckpoint(id);
  return losers;
}

std::optional<int> Tuner::TakeWorst() {
  const Trial* best = Best();
  const Trial* worst = nullptr;
  for (const Trial& trial : trials_) {
    if (trial.CanGoOn() && &trial != best && (worst == nullptr || Precedes(*worst, trial))) worst = &trial;
  }
  if (worst == nullptr) return std::nullopt;
  ForgetCheckpoint(worst->id);
  return worst->id;
}

Schedule::Forecast Tuner::Plan(int trials) const {
  Schedule::Forecast forecast = schedule_->Plan(trials);
  if (tune_.has_finalists())
    forecast.budget += rungs().back() * std::min(trials, tune_.finalists().count()) * tune_.finalists().seeds();
  forecast.checkpoints = std::min(trials, forecast.checkpoints + tune_.keep_trials());
  return forecast;
}

std::vector<const Trial*> Tuner::Leaderboard() const {
  std::vector<const Trial*> ranked(trials_.size());
  std::ranges::transform(trials_, ranked.begin(), [](const Trial& trial) { return &trial; });
  std::ranges::sort(ranked, [&](const Trial* a, const Trial* b) { return Precedes(*a, *b); });
  return ranked;
}

const Trial* Tuner::Best() const {
  const std::vector<const Trial*> top = TopWithCheckpoints(1, /*by_repeats=*/true);
  return top.empty() ? nullptr : top[0];
}

std::optional<double> Tuner::ObjectiveOf(const Trial& trial) const {
  return trial.results.empty() ? std::nullopt : std::optional(sign_ * trial.results.back().cost);
}

}  // namespace halyard
