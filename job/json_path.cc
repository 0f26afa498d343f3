#include "job/json_path.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace halyard {
namespace {

// The one object whose keys are themselves paths.
constexpr absl::string_view kSpace = "tune.space.";

std::string EntryName(const Json& list, size_t index) {
  const Json& entry = list[index];
  const bool named = entry.is_object() && entry.contains("name") && entry["name"].is_string();
  return named ? entry["name"].get<std::string>() : absl::StrCat(index);
}

absl::StatusOr<size_t> FindEntry(const Json& list, absl::string_view step, bool may_append) {
  std::vector<std::string> names;
  for (size_t i = 0; i < list.size(); ++i) {
    if (names.emplace_back(EntryName(list, i)) == step) return i;
  }
  size_t index = 0;
  if (absl::SimpleAtoi(step, &index) && index < list.size() + may_append) return index;
  return BadInput("the list has no entry \"", step, "\"; ", SpellingHint(step, names));
}

// The key of the space that `rest` starts with, or all of it for a new one.
absl::string_view SpaceKey(const Json& space, absl::string_view rest) {
  absl::string_view found;
  for (const auto& [key, domain] : space.items()) {
    if (key.size() > found.size() && absl::StartsWith(absl::StrCat(rest, "."), key + ".")) {
      found = rest.substr(0, key.size());
    }
  }
  return found.empty() ? rest : found;
}

absl::Status Set(Json& node, absl::string_view path, size_t start, const Json& value, int depth) {
  if (depth >= kMaxJsonDepth) return BadInput("nested more than ", kMaxJsonDepth, " deep");
  const absl::string_view rest = path.substr(start);
  const bool in_space = path.substr(0, start) == kSpace;
  const absl::string_view step = in_space ? SpaceKey(node, rest) : rest.substr(0, rest.find('.'));
  if (step.empty()) return BadInput("a part of the path is empty");
  const bool last = step.size() == rest.size();
  Json* child = nullptr;
  if (node.is_array()) {
    ASSIGN_OR_RETURN(const size_t index, FindEntry(node, step, last && !value.is_null()));
    if (last && value.is_null()) {
      node.erase(index);
      return absl::OkStatus();
    }
    child = &node[index];
  } else if (!node.is_object() && !node.is_null()) {
    return BadInput(path.substr(0, start - 1), " is ", JsonText(node), ", which has no field \"", step, "\"");
  } else if (in_space && last && value.is_null()) {
    const bool removed = node.is_object() && node.erase(std::string(step)) > 0;
    return removed ? absl::OkStatus() : BadInput("the space has no such entry");
  } else {
    child = &node[std::string(step)];
  }
  if (!last) return Set(*child, path, start + step.size() + 1, value, depth + 1);
  *child = value;
  return absl::OkStatus();
}

void Collect(const Json& node, const std::string& prefix, std::map<std::string, Json>& leaves) {
  if (node.is_object() && !node.empty()) {
    for (const auto& [key, child] : node.items()) Collect(child, prefix + key + ".", leaves);
  } else if (node.is_array() && !node.empty() && node[0].is_object()) {
    for (size_t i = 0; i < node.size(); ++i) Collect(node[i], prefix + EntryName(node, i) + ".", leaves);
  } else {
    leaves[std::string(absl::StripSuffix(prefix, "."))] = node;
  }
}

}  // namespace

absl::Status SetPath(Json& root, absl::string_view path, const Json& value) {
  if (!root.is_object()) return BadInput("expected an object in { }");
  return In(path, Set(root, path, 0, value, 0));
}

std::map<std::string, Json> Flatten(const Json& root) {
  std::map<std::string, Json> leaves;
  Collect(root, "", leaves);
  return leaves;
}

}  // namespace halyard
