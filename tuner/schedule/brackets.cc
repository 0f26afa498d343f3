// Synchronous successive halving, and Hyperband, which is several brackets of it.
#include <algorithm>

#include "base/portable.h"
#include "tuner/schedule/schedule.h"

namespace halyard {
namespace {

struct Bracket {
  // 0 takes all of the study's trials.
  int trials;
  size_t first_rung;
};

// Trials fill the brackets in order, and then start on them again.
class Brackets : public Schedule {
 public:
  Brackets(std::vector<double> rungs, std::vector<Bracket> brackets, int factor)
      : Schedule(std::move(rungs)), brackets_(std::move(brackets)), factor_(factor) {}

  double FirstRung(int trial) const override {
    size_t first_rung = 0;
    ForEachBracket(trial + 1, trial + 1, [&](int, int, size_t rung) { first_rung = rung; });
    return rungs()[first_rung];
  }

  Decisions Decide(std::span<const Trial> trials, int most_trials) const override {
    Decisions decisions;
    ForEachBracket(most_trials, trials.size(), [&](int begin, int size, size_t first_rung) {
      Halve(trials.subspan(begin, std::min<size_t>(size, trials.size() - begin)), size, first_rung, decisions);
    });
    return decisions;
  }

  Forecast Plan(int trials) const override {
    Forecast whole;
    ForEachBracket(trials, trials, [&](int, int size, size_t first_rung) {
      const Forecast part = PlanHalving(rungs(), first_rung, size, factor_);
      whole = {whole.budget + part.budget, std::max(whole.checkpoints, part.checkpoints)};
    });
    return whole;
  }

  int NaturalTrials() const override {
    int trials = 0;
    for (const Bracket& bracket : brackets_) trials += bracket.trials;
    return trials;
  }

 private:
  // Calls `visit` with the first trial, the size and the first rung of each bracket in a study of so many trials,
  // as far as the `started` ones reach.
  void ForEachBracket(int trials, int started, const std::function<void(int, int, size_t)>& visit) const {
    for (int begin = 0, index = 0; begin < std::min(trials, started); ++index) {
      const Bracket& bracket = brackets_[index % brackets_.size()];
      const int size = bracket.trials == 0 ? trials : std::min(bracket.trials, trials - begin);
      visit(begin, size, bracket.first_rung);
      begin += size;
    }
  }

  // A trial is promoted or dropped as soon as no result that is still to come could change that. So workers need not
  // wait at the end of a rung, and the outcome is still that of waiting.
  void Halve(std::span<const Trial> started, int size, size_t first_rung, Decisions& decisions) const {
    std::vector<const Trial*> entrants(started.size());
    std::ranges::transform(started, entrants.begin(), [](const Trial& trial) { return &trial; });
    int unknown = size - started.size();
    // Lower rungs go first, since all above wait for them.
    const bool all_started = unknown == 0;
    for (size_t index = first_rung; index < rungs().size(); ++index) {
      const double rung = rungs()[index];
      std::vector<const Trial*> ranked;
      for (const Trial* trial : entrants) {
        if (trial->CostAt(rung)) {
          if (trial->has_checkpoint || !Covers(rung, trial->assigned)) ranked.push_back(trial);
        } else if (trial->running || trial->CanGoOn()) {
          ++unknown;
          if (all_started && !trial->running && !decisions.promotion) decisions.promotion = {trial->id, rung};
        }
      }
      std::ranges::sort(ranked, {}, [&](const Trial* trial) { return std::pair(*trial->CostAt(rung), trial->id); });
      size = index + 1 == rungs().size() ? 0 : std::max(1, size / factor_);
      for (size_t place = size; place < ranked.size(); ++place) {
        if (ranked[place]->CanGoOn()) decisions.losers.push_back(ranked[place]->id);
      }
      const int certain = std::clamp<int>(size - unknown, 0, ranked.size());
      unknown = std::min<int>(size, ranked.size() + unknown) - certain;
      entrants.assign(ranked.begin(), ranked.begin() + certain);
    }
  }

  std::vector<Bracket> brackets_;
  int factor_;
};

}  // namespace

std::unique_ptr<Schedule> NewSuccessiveHalving(double first, double last, int factor) {
  return std::make_unique<Brackets>(RungsFrom(first, last, factor), std::vector<Bracket>{{0, 0}}, factor);
}

// Li et al., "Hyperband", algorithm 1, with budgets in whole multiples of `least`.
std::unique_ptr<Schedule> NewHyperband(double least, double last, int factor) {
  constexpr double kMostUnits = 1e15;
  const int64_t units = std::min(last / least * (1 + 1e-9), kMostUnits);
  std::vector<double> rungs = {last};
  std::vector<int64_t> powers = {1};
  while (powers.back() <= units / factor) {
    powers.push_back(powers.back() * factor);
    const int64_t whole_units = units / powers.back();
    rungs.insert(rungs.begin(), least * whole_units);
  }
  std::vector<Bracket> brackets;
  for (int64_t s = powers.size() - 1; s >= 0; --s) {
    const int64_t trials = DivideUp<int64_t>(powers.size() * powers[s], s + 1);
    brackets.push_back({static_cast<int>(std::min<int64_t>(trials, kMostTrials)), brackets.size()});
  }
  return std::make_unique<Brackets>(std::move(rungs), std::move(brackets), factor);
}

}  // namespace halyard
