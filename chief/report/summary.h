#pragma once

#include <string>

#include "base/json.h"

namespace halyard {

inline constexpr size_t kMostLeaderboardRows = 30;

// The first rows, from entries of result.json's trials.
std::string LeaderboardText(std::vector<Json> trials, const std::string& objective, size_t trial_count);

// "bottleneck: ps, 61% of a 4.2 ms step; add ps", or empty if the result names none.
std::string BottleneckText(const Json& result);

// What a job prints at its end, from its result.json: for a study, the table of trials, the winner, and
// `train_command` followed by the winner's job file.
std::string Summary(const Json& result, const Path& folder, const std::string& train_command);

// "learning_rate 0.00123  units 64", with each path cut to the shortest end that tells it from the others.
std::string ParametersText(const Json& parameters);

}  // namespace halyard
