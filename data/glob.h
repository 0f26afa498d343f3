#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace halyard {

// The paths that these absolute names or globs stand for, each glob's in the order of their bytes. Bad input if a
// glob matches nothing, or if a path comes twice.
absl::StatusOr<std::vector<Path>> ExpandGlobs(const std::vector<std::string>& patterns);

}  // namespace halyard
