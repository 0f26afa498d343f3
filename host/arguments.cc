#include "host/arguments.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/console.h"
#include "base/text.h"

namespace halyard {

absl::StatusOr<Arguments> Arguments::Parse(const Words& words, const Words& flags, const Words& switches) {
  Arguments arguments;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (!word->starts_with("--")) {
      arguments.rest_.push_back(*word);
      continue;
    }
    const size_t equals = word->find('=');
    const std::string name = word->substr(2, equals - 2);
    std::string value;
    const bool is_switch = std::ranges::contains(switches, name);
    if (std::ranges::contains(flags, name) && (!is_switch || equals != std::string::npos)) {
      if (equals != std::string::npos) {
        value = word->substr(equals + 1);
      } else if (word + 1 != words.end() && !word[1].starts_with("--")) {
        value = *++word;
      }
      if (value.empty()) return BadInput("--", name, " needs a value");
    } else if (!is_switch) {
      Words known = flags;
      known.append_range(switches);
      const bool is_path = name.contains('.');
      return BadInput("unknown flag --", name, "; ",
                      is_path ? "an override is path=value, with no dashes" : SpellingHint(name, known));
    } else if (equals != std::string::npos) {
      return BadInput("--", name, " takes no value");
    }
    if (!arguments.values_.emplace(name, value).second) return BadInput("--", name, " is given twice");
  }
  return arguments;
}

std::optional<std::string> Arguments::Text(const std::string& name) const {
  return Has(name) ? std::optional(values_.at(name)) : std::nullopt;
}

std::optional<Path> Arguments::File(const std::string& name) const {
  return Has(name) ? std::optional(Resolve(CallerFolder(), values_.at(name))) : std::nullopt;
}

absl::StatusOr<std::optional<int>> Arguments::Number(const std::string& name) const {
  int number = 0;
  if (!Has(name)) return std::optional<int>();
  if (!absl::SimpleAtoi(values_.at(name), &number)) return BadInput("--", name, " needs a whole number");
  return std::optional(number);
}

bool AsksForHelp(const Words& words) {
  return std::ranges::contains(words, "--help") || std::ranges::contains(words, "-h");
}

int Help(absl::string_view text) {
  Say(text);
  return 0;
}

int Conclude(const absl::Status& status) {
  if (!status.ok()) Warn(absl::StrCat(absl::IsCancelled(status) ? "" : "error: ", status.message()));
  return ExitStatus(status);
}

}  // namespace halyard
