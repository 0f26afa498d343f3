#include "tools/csv_output.h"

#include <charconv>
#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/console.h"
#include "data/unicode.h"

namespace halyard {
namespace {

bool LooksLikeAFormula(absl::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  if (text.empty() || !absl::StrContains("=+-@", text[0])) return false;
  const ParsedNumber::Kind kind = ParseNumber(text, {}).kind;
  return kind != ParsedNumber::kNumber && kind != ParsedNumber::kAmbiguous;
}

template <typename T>
void AppendDigits(T number, std::string& row) {
  char digits[32];
  row.append(digits, std::to_chars(digits, std::end(digits), number).ptr);
}

}  // namespace

void AppendTextCell(absl::string_view text, std::string& row) {
  if (!IsUtf8(text)) return AppendTextCell(absl::CHexEscape(text), row);
  const absl::string_view guard = LooksLikeAFormula(text) ? "'" : "";
  // Where lists are separated by semicolons or tabs, a spreadsheet would start a new cell at those too.
  const auto splits = [](char c) { return c == ',' || c == '"' || c == ';' || absl::ascii_iscntrl(c); };
  if (std::any_of(text.begin(), text.end(), splits)) {
    absl::StrAppend(&row, "\"", guard, absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\",");
  } else {
    absl::StrAppend(&row, guard, text, ",");
  }
}

void AppendNumberCell(float number, std::string& row) {
  AppendDigits(number, row);
  row += ',';
}

void AppendFieldCell(const Field& field, std::string& row) {
  if (field.kind == Field::kBytes && field.count > 1) {
    std::vector<absl::string_view> strings;
    ForEachString(field, [&](absl::string_view text) { strings.push_back(text); });
    return AppendTextCell(absl::StrJoin(strings, " "), row);
  }
  if (field.kind != Field::kNumbers) return AppendTextCell(field.bytes, row);
  std::string list;
  ForEachNumber(field.type, field.bytes, [&](int64_t i, auto number) {
    if (i > 0) list += ' ';
    AppendDigits(number, list);
  });
  AppendTextCell(list, row);
}

absl::Status WriteToStandardOutput(absl::string_view rows) {
  if (OutputIsTerminal()) {
    if (!rows.empty()) Say(absl::StripSuffix(rows, "\n"));
    return absl::OkStatus();
  }
  const bool written = std::fwrite(rows.data(), 1, rows.size(), stdout) == rows.size() && std::fflush(stdout) == 0;
  return written ? absl::OkStatus() : SystemFailure("cannot write to standard output");
}

}  // namespace halyard
