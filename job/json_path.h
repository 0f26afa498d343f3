// Dotted paths into a job, as overrides and search spaces write them: model.layers.hidden.dense.units.
#pragma once

#include <map>
#include <string>

#include "base/json.h"

namespace halyard {

// A list entry is addressed by its "name" or its index, and the index after the last appends. Missing objects on
// the way are created, so a misspelt field shows when the result is parsed. Null removes a list or map entry.
absl::Status SetPath(Json& root, absl::string_view path, const Json& value);

// Every value that is not an object or a list of objects, by path.
std::map<std::string, Json> Flatten(const Json& root);

}  // namespace halyard
