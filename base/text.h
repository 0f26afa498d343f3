// Wording of messages and reports.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace halyard {

// 'did you mean "x"?' when one of `valid` is close to `given`; otherwise the nearest and then all of them.
std::string SpellingHint(absl::string_view given, const std::vector<std::string>& valid);

// "1 worker", "2 workers"
std::string Count(int64_t count, absl::string_view noun);

// "1,234,567"
std::string Grouped(int64_t number);

// "512 B", "1.5 MiB"
std::string ByteSize(double bytes);

// "0.4s", "2m05s", "3h10m"
std::string TimeSpan(double seconds);

// One word for a POSIX shell, whatever it holds.
std::string ShellWord(absl::string_view text);

// Columns padded to their widest cell.
std::string Table(const std::vector<std::vector<std::string>>& rows);

}  // namespace halyard
