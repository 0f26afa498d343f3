#include "base/environment.h"

#include <unistd.h>

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace halyard {

std::string EnvironmentVariable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<std::string> EnvironmentWith(std::map<std::string, std::string> settings,
                                         const std::map<std::string, std::string>& defaults) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    settings.insert(std::pair<std::string, std::string>(absl::StrSplit(*entry, absl::MaxSplits('=', 1))));
  }
  settings.insert(defaults.begin(), defaults.end());
  std::vector<std::string> entries;
  entries.reserve(settings.size());
  for (const auto& [name, value] : settings) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

}  // namespace halyard
