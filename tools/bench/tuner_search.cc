// The default search alone: how low it gets on standard functions, and how long a suggestion takes.
#include <numbers>

#include "base/clock.h"
#include "base/console.h"
#include "tools/bench/tuner_bench.h"

namespace halyard {
namespace {

constexpr int kSeeds = 30;
constexpr int kTrials = 100;

double Branin(const Setting& unit) {
  constexpr double kPi = std::numbers::pi;
  const double x = 15 * unit[0] - 5;
  const double y = 15 * unit[1];
  return std::pow(y - 5.1 / (4 * kPi * kPi) * x * x + 5 / kPi * x - 6, 2) + 10 * (1 - 1 / (8 * kPi)) * std::cos(x) + 10;
}

double Hartmann6(const Setting& x) {
  constexpr double kDepths[] = {1, 1.2, 3, 3.2};
  constexpr double kScales[4][6] = {
      {10, 3, 17, 3.5, 1.7, 8}, {0.05, 10, 17, 0.1, 8, 14}, {3, 3.5, 1.7, 10, 17, 8}, {17, 8, 0.05, 10, 0.1, 14}};
  constexpr double kCentres[4][6] = {{1312, 1696, 5569, 124, 8283, 5886},
                                     {2329, 4135, 8307, 3736, 1004, 9991},
                                     {2348, 1451, 3522, 2883, 3047, 6650},
                                     {4047, 8828, 8732, 5743, 1091, 381}};
  double value = 0;
  for (int well = 0; well < 4; ++well) {
    double distance = 0;
    for (int i = 0; i < 6; ++i) distance += kScales[well][i] * std::pow(x[i] - kCentres[well][i] * 1e-4, 2);
    value -= kDepths[well] * std::exp(-distance);
  }
  return value;
}

double MeanBest(double (*function)(const Setting&), int dimensions) {
  double sum = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    Tuner tuner = TunerOfCube(dimensions, seed, {{"tune", {{"max_trials", kTrials}}}});
    while (const std::optional<Assignment> work = tuner.Ask())
      tuner.Tell(*work, function(tuner.trials()[work->trial].setting));
    sum += *tuner.ObjectiveOf(*tuner.Best());
  }
  return sum / kSeeds;
}

// The mean time to ask for a new trial, over the last hundred of so many, in eight dimensions under ASHA.
double SuggestionMilliseconds(int trials) {
  constexpr int kTimed = 100;
  Tuner tuner = TunerOfCube(8, 0, {{"training", {{"epochs", 27}}}, {"tune", {{"max_trials", trials}}}});
  double seconds = 0;
  while (tuner.starts_more_trials()) {
    const Stopwatch asking;
    const Assignment work = tuner.Ask().value();
    if (work.trial >= trials - kTimed && work.budget == 1) seconds += asking.Seconds();
    tuner.Tell(work, Hartmann6(tuner.trials()[work.trial].setting) + 1 / work.budget);
    tuner.TakeLosers();
  }
  return seconds * 1000 / kTimed;
}

}  // namespace
}  // namespace halyard

int main() {
  halyard::Say(halyard::JsonText({{"branin", halyard::MeanBest(halyard::Branin, 2)},
                                  {"hartmann6", halyard::MeanBest(halyard::Hartmann6, 6)},
                                  {"milliseconds_at_1000", halyard::SuggestionMilliseconds(1000)},
                                  {"milliseconds_at_10000", halyard::SuggestionMilliseconds(10000)}}));
}
