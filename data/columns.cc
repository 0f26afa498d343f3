#include "data/columns.h"

#include <fnmatch.h>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "data/unicode.h"

namespace halyard {
namespace {

std::string Listed(const Names& columns) {
  constexpr size_t kMostShown = 20;
  Names shown;
  for (size_t i = 0; i < std::min(columns.size(), kMostShown); ++i) shown.push_back(Quoted(columns[i]));
  if (columns.size() > kMostShown) shown.push_back(absl::StrCat("and ", columns.size() - kMostShown, " more"));
  return absl::StrJoin(shown, ", ");
}

}  // namespace

bool IsPattern(absl::string_view name) { return absl::StrContains(name, '*'); }

absl::StatusOr<std::vector<int>> FindColumns(const Names& columns, const Names& wanted) {
  absl::flat_hash_map<std::string, std::vector<int>> by_folded_name;
  for (size_t i = 0; i < columns.size(); ++i) by_folded_name[FoldedName(columns[i])].push_back(i);
  std::vector<int> places;
  for (const std::string& name : wanted) {
    const std::vector<int>& alike = by_folded_name[FoldedName(name)];
    std::vector<int> found = alike;
    std::erase_if(found, [&](int place) { return columns[place] != name; });
    if (found.empty()) found = alike;
    if (found.empty()) return BadInput("it has no column ", Quoted(name), "; it has ", Listed(columns));
    if (found.size() > 1) {
      return BadInput("columns ", found[0] + 1, " and ", found[1] + 1, " are both named ", Quoted(name),
                      "; rename one");
    }
    places.push_back(found[0]);
  }
  return places;
}

absl::StatusOr<Names> ExpandPatterns(const Names& names, const Names& columns, Names& taken) {
  absl::flat_hash_set<std::string> folded_taken;
  for (const std::string& name : taken) folded_taken.insert(FoldedName(name));
  Names expanded;
  for (const std::string& name : names) {
    if (!IsPattern(name)) {
      expanded.push_back(name);
      continue;
    }
    const std::string pattern = absl::StrReplaceAll(FoldedName(name), {{"\\", "\\\\"}, {"[", "\\["}, {"?", "\\?"}});
    const size_t before = expanded.size();
    for (const std::string& column : columns) {
      const std::string folded = FoldedName(column);
      if (folded.empty() || folded_taken.contains(folded) || fnmatch(pattern.c_str(), folded.c_str(), 0) != 0) continue;
      expanded.push_back(taken.emplace_back(column));
    }
    if (expanded.size() == before) {
      return BadInput("no column is left that matches ", Quoted(name), "; it has ", Listed(columns));
    }
    for (size_t i = before; i < expanded.size(); ++i) folded_taken.insert(FoldedName(expanded[i]));
  }
  return expanded;
}

}  // namespace halyard
