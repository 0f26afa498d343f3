#include "data/encoders/id_key.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "data/encoders/vocabulary.h"
#include "data/unicode.h"

namespace halyard {
namespace {

// "1.23457E+18"
bool IsRounded(absl::string_view text) {
  const size_t exponent = absl::AsciiStrToLower(text).find("e+");
  const auto is_number = [](absl::string_view part, absl::string_view others) {
    return !part.empty() && part.find_first_not_of(absl::StrCat("0123456789", others)) == absl::string_view::npos;
  };
  return exponent != absl::string_view::npos && is_number(text.substr(0, exponent), "-.,") &&
         is_number(text.substr(exponent + 2), "");
}

}  // namespace

absl::StatusOr<Key> KeyOfSpelling(int column, absl::string_view text, NumberStyle style) {
  // Most ids have no other spelling, and bytes that are not text have none.
  if (std::ranges::all_of(text, absl::ascii_isalnum) || !IsUtf8(text)) return Key::OfText(column, text);
  ASSIGN_OR_RETURN(const std::string spelling, CategorySpelling(text, style));
  if (!IsRounded(spelling)) return Key::OfText(column, spelling);
  return BadRecord(Quoted(text),
                   " looks like an id that was rounded to a float; write that column again as text or as integers");
}

}  // namespace halyard
