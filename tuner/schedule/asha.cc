// Li et al., "A System for Massively Parallel Hyperparameter Tuning", algorithm 2.
#include <algorithm>

#include "tuner/schedule/schedule.h"

namespace halyard {
namespace {

// A waiting trial keeps its checkpoint while it is within this many times the share that goes on. One further down
// would need most later trials to be worse than it.
constexpr int kReserve = 2;

// A trial that is still improving is credited with half as much again, so one that has levelled off gives way to it.
double Outlook(double earlier_cost, double cost) { return cost - std::max(0.0, earlier_cost - cost) / 2; }

class Asha : public Schedule {
 public:
  Asha(double first, double last, int factor) : Schedule(RungsFrom(first, last, factor)), factor_(factor) {}

  Decisions Decide(std::span<const Trial> trials, int most_trials) const override {
    Decisions decisions;
    for (const Trial& trial : trials) {
      if (!trial.CanGoOn()) continue;
      // Only a study whose budget has grown has these.
      if (!trial.CostAt(rungs()[0])) decisions.promotion = {trial.id, rungs()[0]};
      if (trial.CostAt(rungs().back())) decisions.losers.push_back(trial.id);
    }
    bool more_may_come = trials.size() < most_trials || decisions.promotion;
    for (size_t index = 0; index + 1 < rungs().size(); ++index) {
      const double rung = rungs()[index];
      const double next = rungs()[index + 1];
      std::vector<std::pair<double, int>> ranked;
      bool any_went_on = false;
      for (const Trial& trial : trials) {
        const std::optional<double> cost = trial.CostAt(rung);
        if (cost) ranked.emplace_back(index == 0 ? *cost : Outlook(*trial.CostAt(rungs()[index - 1]), *cost), trial.id);
        more_may_come |= !cost && trial.running;
        any_went_on |= Covers(trial.assigned, next) && !trial.error && (trial.running || trial.has_checkpoint);
      }
      std::ranges::sort(ranked);
      const size_t share = ranked.size() / factor_;
      // In the end some trial gets the whole budget, however few there are.
      bool one_is_owed = !more_may_come && !any_went_on;
      bool promoted = false;
      for (size_t place = 0; place < ranked.size(); ++place) {
        const Trial& trial = trials[ranked[place].second];
        if (!trial.CanGoOn() || trial.CostAt(next)) continue;
        if (place < share || std::exchange(one_is_owed, false)) {
          // Higher rungs come later, and so go first.
          if (!std::exchange(promoted, true)) decisions.promotion = {trial.id, next};
          one_is_owed = false;
        } else if (place >= kReserve * (share + 1)) {
          decisions.losers.push_back(trial.id);
        }
      }
      more_may_come |= promoted;
    }
    return decisions;
  }

  Forecast Plan(int trials) const override {
    Forecast forecast = PlanHalving(rungs(), 0, trials, factor_);
    forecast.checkpoints = std::min(trials, forecast.checkpoints * kReserve);
    return forecast;
  }

 private:
  int factor_;
};

}  // namespace

std::unique_ptr<Schedule> NewAsha(double first, double last, int factor) {
  return std::make_unique<Asha>(first, last, factor);
}

}  // namespace halyard
