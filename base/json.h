// JSON text. Objects keep their order, so files that Halyard writes read like the ones that users do.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "base/files.h"
#include "base/status.h"

namespace halyard {

using Json = nlohmann::ordered_json;

inline constexpr int64_t kMaxJsonFileBytes = 4 << 20;
inline constexpr int kMaxJsonDepth = 32;

// Allows comments and a byte-order mark. A syntax error gives its line and column, and a key given twice in one
// object is an error too.
absl::StatusOr<Json> ParseJson(absl::string_view text);

// Errors name the file and count as bad input.
absl::StatusOr<Json> ReadJsonFile(const Path& path, int64_t max_bytes = kMaxJsonFileBytes);

absl::Status WriteJsonFile(const Path& path, const Json& value, Durability durability = Durability::kPowerLoss);

// An entry of what should be an object, for JSON that may be damaged or a stranger's: null, empty or `otherwise` if it
// is missing or of another type.
const Json& EntryIn(const Json& object, std::string_view name);
std::string TextIn(const Json& object, std::string_view name);
double NumberIn(const Json& object, std::string_view name, double otherwise = 0);

// On one line, or indented. Bytes that are not UTF-8 are replaced.
std::string JsonText(const Json& value, int indent = -1);

}  // namespace halyard
