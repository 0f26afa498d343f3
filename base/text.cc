#include "base/text.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace halyard {
namespace {

int EditDistance(absl::string_view a, absl::string_view b) {
  std::vector<int> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    int diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const int replaced = diagonal + (absl::ascii_tolower(letter) != absl::ascii_tolower(b[j - 1]));
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string SpellingHint(absl::string_view given, const std::vector<std::string>& valid) {
  if (valid.empty()) return "there is none to choose from";
  given = given.substr(0, 100);
  const std::string& nearest =
      *std::ranges::min_element(valid, {}, [&](const std::string& name) { return EditDistance(given, name); });
  if (EditDistance(given, nearest) <= std::max<size_t>(2, given.size() / 3)) {
    return absl::StrCat("did you mean \"", nearest, "\"?");
  }
  return absl::StrCat("the nearest is \"", nearest, "\", of: ", absl::StrJoin(valid, ", "));
}

std::string Count(int64_t count, absl::string_view noun) {
  return absl::StrCat(Grouped(count), " ", noun, count == 1 || absl::EndsWith(noun, "s") ? "" : "s");
}

std::string Grouped(int64_t number) {
  std::string text = absl::StrCat(number);
  for (int at = static_cast<int>(text.size()) - 3; at > (number < 0); at -= 3) text.insert(at, ",");
  return text;
}

std::string ByteSize(double bytes) {
  if (bytes < 1024) return absl::StrFormat("%.0f B", bytes);
  const char* unit = "KMGTP";
  for (bytes /= 1024; bytes >= 1024 && unit[1] != '\0'; ++unit) bytes /= 1024;
  return absl::StrFormat("%.1f %ciB", bytes, *unit);
}

std::string TimeSpan(double seconds) {
  const auto whole = static_cast<int64_t>(std::min(seconds, 1e12));
  if (whole < 60) return absl::StrFormat("%.1fs", seconds);
  if (whole < 3600) return absl::StrFormat("%dm%02ds", whole / 60, whole % 60);
  return absl::StrFormat("%dh%02dm", whole / 3600, whole / 60 % 60);
}

std::string ShellWord(absl::string_view text) {
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("_-+./:=,@", c); };
  if (!text.empty() && std::all_of(text.begin(), text.end(), plain)) return std::string(text);
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", "'\\''"}}), "'");
}

std::string Table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::vector<std::string> lines;
  for (const auto& row : rows) {
    std::string& line = lines.emplace_back();
    for (size_t i = 0; i < row.size(); ++i) absl::StrAppendFormat(&line, "%-*s  ", widths[i], row[i]);
    absl::StripTrailingAsciiWhitespace(&line);
  }
  return absl::StrJoin(lines, "\n");
}

}  // namespace halyard
