#pragma once

#include "chief/runs/run.h"
#include "tuner/tuner.h"

namespace halyard {

// The parameters of tune.start_from's trials, best first. Bad input if none lies in the tuner's space.
absl::StatusOr<std::vector<Json>> EarlierTrials(const proto::Tune& tune, const Space& space);

// Runs or resumes a study, and writes its result and best/. The outcome lists only the first trials of the leaderboard.
RunOutcome RunStudy(const ChiefContext& context, const proto::Job& job, Tuner tuner, const JobFolder& folder);

}  // namespace halyard
