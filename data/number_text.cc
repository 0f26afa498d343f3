#include "data/number_text.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "data/unicode.h"

namespace halyard {
namespace {

constexpr size_t kLongestNumber = 400;
constexpr absl::string_view kMissingMarkers[] = {"",    "?",    "-",    ".",    "na",   "n/a",
                                                 "nan", "#n/a", "null", "none", "<na>", "\\n"};

std::optional<double> ParsePlain(absl::string_view text, char decimal) {
  double value = 0;
  const auto [end, error] = fast_float::from_chars_advanced(
      text.begin(), text.end(), value, fast_float::parse_options(fast_float::chars_format::general, decimal));
  // Out of range, the value is infinite or zero. Only newer versions of the library also say so.
  return error != std::errc::invalid_argument && end == text.end() ? std::optional(value) : std::nullopt;
}

// Takes the separators out of a leading 1,234,567. Anything else stays as it is, and fails to parse.
std::string WithoutThousands(absl::string_view text, char decimal) {
  const size_t start = absl::StartsWith(text, "-");
  size_t at = start;
  while (at < text.size() && absl::ascii_isdigit(text[at])) ++at;
  if (at == start || at > start + 3 || at == text.size() || text[start] == '0') return std::string(text);
  const char separator = text[at];
  if (separator == decimal || !absl::StrContains(".,' ", separator)) return std::string(text);
  std::string joined(text.substr(0, at));
  for (; at < text.size() && text[at] == separator; at += 4) {
    const absl::string_view group = text.substr(at + 1, 3);
    if (group.size() < 3 || !std::all_of(group.begin(), group.end(), absl::ascii_isdigit)) return std::string(text);
    absl::StrAppend(&joined, group);
  }
  if (at < text.size() && text[at] != decimal) return std::string(text);
  return absl::StrCat(joined, text.substr(at));
}

struct Readings {
  std::optional<double> with_point;
  std::optional<double> with_comma;
};

Readings ReadBothWays(absl::string_view text) {
  if (text.size() > kLongestNumber || !IsUtf8(text)) return {};
  std::string plain(text);
  if (!IsAscii(text)) plain = absl::StrReplaceAll(Normalized(text), {{"\u2212", "-"}, {"\u2019", "'"}});
  if (plain.starts_with('+') && !plain.starts_with("+-")) plain.erase(0, 1);
  return {ParsePlain(WithoutThousands(plain, '.'), '.'), ParsePlain(WithoutThousands(plain, ','), ',')};
}

ParsedNumber Classified(double value) {
  if (std::isfinite(value)) return {ParsedNumber::kNumber, value};
  return {std::isnan(value) ? ParsedNumber::kMissing : ParsedNumber::kInfinite};
}

ParsedNumber ParseUnusual(absl::string_view text, NumberStyle style) {
  text = absl::StripAsciiWhitespace(text);
  const auto is = [&](absl::string_view word) { return absl::EqualsIgnoreCase(text, word); };
  if (std::ranges::any_of(kMissingMarkers, is)) return {ParsedNumber::kMissing};
  if (is("true") || is("false")) return Classified(is("true") ? 1 : 0);
  const auto [with_point, with_comma] = ReadBothWays(text);
  if (style.stated) {
    const std::optional<double> value = style.decimal == '.' ? with_point : with_comma;
    return value ? Classified(*value) : ParsedNumber();
  }
  if (!with_point && !with_comma) return {};
  if (!with_point || !with_comma || *with_point == *with_comma || std::isnan(*with_point)) {
    return Classified(with_point ? *with_point : *with_comma);
  }
  // A mark is never taken for a thousands separator by a guess.
  if (style.decimal == 0 || !absl::StrContains(text, style.decimal)) return {ParsedNumber::kAmbiguous};
  return Classified(style.decimal == '.' ? *with_point : *with_comma);
}

}  // namespace

ParsedNumber ParseNumber(absl::string_view text, NumberStyle style) {
  if (style.decimal != 0 || !absl::StrContains(text, '.')) {
    const std::optional<double> plain = ParsePlain(text, style.decimal == 0 ? '.' : style.decimal);
    if (plain) return Classified(*plain);
  }
  return ParseUnusual(text, style);
}

std::string WhyNotANumber(absl::string_view text, ParsedNumber::Kind kind) {
  switch (kind) {
    case ParsedNumber::kAmbiguous:
      return Quoted(text) +
             R"( may have a decimal mark or a thousands separator; set the source's "decimal" to "." or ",")";
    case ParsedNumber::kInfinite:
      return Quoted(text) + " is not finite";
    default:
      return Quoted(text) + " is not a number";
  }
}

char DecimalMarkShownBy(absl::string_view text) {
  const bool has_mark = absl::StrContains(text, '.') || absl::StrContains(text, ',');
  if (!has_mark || absl::ascii_isalpha(text[0])) return 0;
  const auto [with_point, with_comma] = ReadBothWays(text);
  if (with_point.has_value() == with_comma.has_value()) return 0;
  return with_point ? '.' : ',';
}

}  // namespace halyard
