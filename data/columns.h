// Finds the columns that a job names among those that a file has.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace halyard {

using Names = std::vector<std::string>;

// Whether it holds a *, which stands for any text.
bool IsPattern(absl::string_view name);

// The place of each of `wanted` in `columns`: that of the very name, or else of one with the same FoldedName. Bad
// input if there is none, or more than one.
absl::StatusOr<std::vector<int>> FindColumns(const Names& columns, const Names& wanted);

// `names`, with each pattern replaced by the columns that match it and are not `taken`. It adds those to `taken`.
// Bad input if a pattern has none.
absl::StatusOr<Names> ExpandPatterns(const Names& names, const Names& columns, Names& taken);

}  // namespace halyard
