#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace halyard {

struct Trial {
  // Its place in the study, from 0.
  int id = 0;
  // Values by path.
  Json parameters;
  // One for each rung that it finished. Lower is better, whatever the objective.
  std::vector<double> costs;
  bool running = false;
  // Why it failed. It is never run again, and ranks last.
  std::optional<std::string> error;
};

// The order of a leaderboard: trials that did not fail, then those that went further, then lower costs, then older.
inline bool RanksBefore(const Trial& a, const Trial& b) {
  const auto key = [](const Trial& t) {
    return std::tuple(t.error.has_value(), -std::ssize(t.costs), t.costs.empty() ? 0 : t.costs.back(), t.id);
  };
  return key(a) < key(b);
}

}  // namespace halyard
