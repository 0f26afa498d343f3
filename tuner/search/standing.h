#pragma once

#include <span>
#include <vector>

#include "tuner/trial.h"

namespace halyard {

// For each trial, an estimate of the share of all settings that are better than its own, from every rung: its place
// among the results at its last budget, divided by `factor` for each promotion that it won. A trial that failed or has
// no result yet gets 1.
std::vector<double> Standings(std::span<const Trial> trials, int factor);

}  // namespace halyard
