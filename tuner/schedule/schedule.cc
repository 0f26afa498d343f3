#include "tuner/schedule/schedule.h"

#include <utility>

namespace halyard {

std::vector<double> RungsFrom(double first, double last, int factor) {
  std::vector<double> rungs;
  double scale = 1;
  while (!Covers(first * scale, last)) rungs.push_back(first * std::exchange(scale, scale * factor));
  rungs.push_back(last);
  return rungs;
}

Schedule::Forecast PlanHalving(std::span<const double> rungs, size_t first, int trials, int factor) {
  Schedule::Forecast forecast = {.checkpoints = first + 1 < rungs.size() ? trials / factor + 1 : 0};
  for (size_t rung = first; rung < rungs.size() && trials > 0; ++rung, trials = std::max(1, trials / factor)) {
    forecast.budget += trials * (rungs[rung] - (rung == first ? 0 : rungs[rung - 1]));
  }
  return forecast;
}

}  // namespace halyard
