#include "tuner/search/standing.h"

#include <algorithm>
#include <map>

namespace halyard {

std::vector<double> Standings(std::span<const Trial> trials, int factor) {
  std::map<double, std::vector<double>> costs;
  for (const Trial& trial : trials) {
    for (const Result& result : trial.results) costs[result.budget].push_back(result.cost);
  }
  for (auto& [budget, each] : costs) std::ranges::sort(each);
  std::vector<double> standings(trials.size(), 1);
  for (size_t index = 0; index < trials.size(); ++index) {
    const Trial& trial = trials[index];
    if (trial.error || trial.results.empty()) continue;
    const std::vector<double>& rivals = costs[trial.reached()];
    const auto [better, no_worse] = std::ranges::equal_range(rivals, trial.results.back().cost);
    const double place = ((better - rivals.begin()) + (no_worse - rivals.begin())) / 2.0;
    standings[index] = place / rivals.size() / std::pow(factor, trial.results.size() - 1);
  }
  return standings;
}

}  // namespace halyard
