#pragma once

#include "base/json.h"

namespace halyard {

// Whether a chief has ever had the folder.
bool IsJobFolder(const Path& path);

// What the folder's files say of a job whose chief is not running: its result, or else the "status" "unfinished" and
// its last metrics.
Json StatusAtRest(const Path& folder);

// What `halyard status` prints for a running chief's answer, or for the above.
std::string StatusText(const Json& status);

}  // namespace halyard
