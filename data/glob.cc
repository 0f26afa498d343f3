#include "data/glob.h"

#include <glob.h>

#include <algorithm>
#include <set>

#include "absl/cleanup/cleanup.h"

namespace halyard {
namespace {

constexpr char kSpecial[] = "*?[{";

// The part that exists is no pattern, though a job's own folder may be named like one.
std::string WithFolderEscaped(const std::string& pattern) {
  Path folder = pattern;
  while (folder.has_relative_path() && !Exists(folder)) folder = folder.parent_path();
  std::string escaped;
  for (const char c : folder.string()) escaped += c == '/' ? std::string{c} : std::string{'\\', c};
  return escaped + pattern.substr(folder.string().size());
}

absl::StatusOr<std::vector<std::string>> Matches(const std::string& pattern) {
  if (Exists(pattern) || pattern.find_first_of(kSpecial) == std::string::npos) return std::vector{pattern};
  glob_t found{};
  const absl::Cleanup release = [&] { globfree(&found); };
  const auto is_fatal = [](const char*, int error) -> int { return error != ENOENT && error != ENOTDIR; };
  const int outcome = glob(WithFolderEscaped(pattern).c_str(), GLOB_NOSORT | GLOB_BRACE, is_fatal, &found);
  if (outcome == GLOB_NOMATCH) return BadInput("no file matches ", pattern);
  if (outcome != 0) return BadInput("cannot list a folder of ", pattern);
  std::vector<std::string> matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::ranges::sort(matches);
  return matches;
}

}  // namespace

absl::StatusOr<std::vector<Path>> ExpandGlobs(const std::vector<std::string>& patterns) {
  std::vector<Path> paths;
  std::set<std::string> seen;
  for (const std::string& pattern : patterns) {
    ASSIGN_OR_RETURN(const std::vector<std::string> matches, Matches(pattern));
    for (const std::string& match : matches) {
      if (!seen.insert(match).second) return BadInput(match, " is listed twice");
      paths.emplace_back(match);
    }
  }
  return paths;
}

}  // namespace halyard
