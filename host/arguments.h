#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace halyard {

using Words = std::vector<std::string>;

// A command's flags and its other words. Each command has its own flags and a mistake exits 2, which Abseil's
// process-wide flags do not allow.
class Arguments {
 public:
  // A flag is --name=value or --name value, and a switch is --name. A name in both lists is --name or
  // --name=value. Any other --word is bad input.
  static absl::StatusOr<Arguments> Parse(const Words& words, const Words& flags, const Words& switches = {});

  const Words& rest() const { return rest_; }
  bool Has(const std::string& name) const { return values_.contains(name); }
  std::optional<std::string> Text(const std::string& name) const;
  // Resolved against the caller's folder.
  std::optional<Path> File(const std::string& name) const;
  absl::StatusOr<std::optional<int>> Number(const std::string& name) const;

 private:
  std::map<std::string, std::string> values_;
  Words rest_;
};

bool AsksForHelp(const Words& words);

// Prints the text, and returns the exit status 0.
int Help(absl::string_view text);

// Prints a failure, and returns the process's exit status.
int Conclude(const absl::Status& status);

}  // namespace halyard
