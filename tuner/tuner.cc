#include "tuner/tuner.h"

#include <algorithm>
#include <cmath>

#include "job/job.h"
#include "job/model_spec.h"

namespace halyard {
namespace {

// Trials must be scored on the same data, and it is the schedule that decides how long they run.
constexpr const char* kUntunable[] = {"name", "data", "tune", "training.epochs", "training.max_steps", "topology"};

absl::Status CheckFits(const Space& space, const proto::Job& study) {
  for (const std::string& path : space.paths()) {
    for (const std::string fixed : kUntunable) {
      if ((path + ".").starts_with(fixed + ".") || fixed.starts_with(path + ".")) {
        return BadInput(path, ": ", fixed, " is the same for every trial, and cannot be tuned");
      }
    }
  }
  for (const Json& setting : space.Extremes()) RETURN_IF_ERROR(TrialJob(study, setting).status());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tuner> Tuner::Create(const proto::Job& study) {
  const proto::Tune& tune = study.tune();
  ASSIGN_OR_RETURN(Space space, Space::Create(tune));
  RETURN_IF_ERROR(In("tune.space", CheckFits(space, study)));
  const proto::SuccessiveHalving& halving = tune.scheduler().successive_halving();
  Tuner tuner;
  tuner.search_ = NewRandomSearch(std::move(space), tune.seed());
  tuner.schedule_ = halving.has_min_steps()
                        ? NewSuccessiveHalving(halving.min_steps(), study.training().max_steps(), halving.factor())
                        : NewSuccessiveHalving(halving.min_epochs(), study.training().epochs(), halving.factor());
  tuner.sign_ = IsMaximized(tune.objective()) ? -1 : 1;
  tuner.max_trials_ = tune.max_trials();
  return tuner;
}

std::optional<Assignment> Tuner::Ask() {
  std::optional<int> id = schedule_->Promote(trials_, trials_.size() < max_trials_);
  if (!id && trials_.size() < max_trials_) {
    std::optional<Json> setting = search_->Suggest(trials_);
    if (!setting) {
      max_trials_ = trials_.size();
      return Ask();
    }
    id = trials_.size();
    trials_.push_back({.id = *id, .parameters = *std::move(setting)});
  }
  if (!id) return std::nullopt;
  trials_[*id].running = true;
  ++running_;
  return Assignment{*id, rungs()[trials_[*id].costs.size()]};
}

void Tuner::Tell(int trial, double objective) {
  if (!std::isfinite(objective)) return TellFailure(trial, absl::StrCat("its objective is ", objective));
  trials_[trial].costs.push_back(sign_ * objective);
  trials_[trial].running = false;
  --running_;
}

void Tuner::TellFailure(int trial, std::string error) {
  trials_[trial].error = std::move(error);
  trials_[trial].running = false;
  --running_;
}

std::vector<const Trial*> Tuner::Leaderboard() const {
  std::vector<const Trial*> ranked(trials_.size());
  std::ranges::transform(trials_, ranked.begin(), [](const Trial& trial) { return &trial; });
  std::ranges::sort(ranked, [](const Trial* a, const Trial* b) { return RanksBefore(*a, *b); });
  return ranked;
}

const Trial* Tuner::Best() const {
  const auto best = std::ranges::min_element(trials_, RanksBefore);
  return best == trials_.end() || best->error || best->costs.empty() ? nullptr : &*best;
}

std::optional<double> Tuner::ObjectiveOf(const Trial& trial) const {
  return trial.costs.empty() ? std::nullopt : std::optional(sign_ * trial.costs.back());
}

}  // namespace halyard
