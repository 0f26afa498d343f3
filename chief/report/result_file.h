#pragma once

#include "base/json.h"

namespace halyard {

// What a study's result.json has before its list of trials, which comes last.
inline constexpr char kTrialsOpening[] = ",\n  \"trials\": [";

// A job folder's result without a study's trials, which may be very many. Null if it has none, or a damaged one.
Json ReadResultHead(const Path& job_folder);

}  // namespace halyard
