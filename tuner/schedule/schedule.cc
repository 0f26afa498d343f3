#include "tuner/schedule/schedule.h"

namespace halyard {

std::vector<double> RungsFrom(double first, double last, int factor) {
  std::vector<double> rungs;
  for (double scale = 1; !Covers(first * scale, last); scale *= factor) rungs.push_back(first * scale);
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
