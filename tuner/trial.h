#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tuner/space.h"

namespace halyard {

inline constexpr int kMostTrials = 1000000;

// Budgets are in epochs or steps. The margin keeps 0.3 x 3 from falling short of 0.9.
inline bool Covers(double budget, double rung) { return budget >= rung * (1 - 1e-9); }

// Lower costs are better, whatever the objective's direction.
struct Result {
  double budget = 0;
  double cost = 0;
};

struct Trial {
  // Its place in the study, from 0.
  int id = 0;
  Setting setting;
  // By rising budget.
  std::vector<Result> results;
  // Where its latest assignment ends.
  double assigned = 0;
  bool running = false;
  // Whether the state after its last result still exists. Without it, it is never promoted.
  bool has_checkpoint = false;
  // Why it failed. It is never run again, and ranks last.
  std::optional<std::string> error;

  double reached() const { return results.empty() ? 0 : results.back().budget; }
  bool CanGoOn() const { return !running && !error && has_checkpoint; }

  // That of its first result at or past the rung.
  std::optional<double> CostAt(double rung) const {
    for (const Result& result : results) {
      if (Covers(result.budget, rung)) return result.cost;
    }
    return std::nullopt;
  }
};

// The order of a leaderboard: trials that did not fail, then those that went further, then lower costs, then older.
inline bool RanksBefore(const Trial& a, const Trial& b) {
  const auto key = [](const Trial& t) {
    return std::tuple(t.error.has_value(), -t.reached(), t.results.empty() ? 0 : t.results.back().cost, t.id);
  };
  return key(a) < key(b);
}

}  // namespace halyard
