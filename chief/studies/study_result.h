#pragma once

#include "chief/runs/run.h"
#include "chief/studies/study_folder.h"

namespace halyard {

// Ends a study that stopped with `status`: scores the winner on any test set, and writes best/ and result.json, with
// `figures` among its fields. The outcome lists only the first trials of the leaderboard.
RunOutcome ConcludeStudy(const ChiefContext& context, const StudyFolder& study, absl::Status status,
                         const Json& figures);

}  // namespace halyard
