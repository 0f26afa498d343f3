#pragma once

#include <span>
#include <string>
#include <vector>

#include "tuner/trial.h"

namespace halyard {

// For each path, most important first: the share of the variance in the trials' standings that its value alone
// explains, beyond what chance would. Parameters that matter only together score low.
std::vector<std::pair<std::string, double>> Importances(const Space& space, std::span<const Trial> trials, int factor);

}  // namespace halyard
