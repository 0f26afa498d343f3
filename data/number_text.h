// Numbers as people write them in tables.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace halyard {

// How one column writes its numbers. It matters only for those like 1,234 and 1.234, which can be read in two ways.
struct NumberStyle {
  // '.' or ',', or 0 if nothing tells.
  char decimal = '.';
  // The user said so, which makes the other mark a thousands separator.
  bool stated = false;
};

struct ParsedNumber {
  enum Kind { kNumber, kMissing, kAmbiguous, kInfinite, kText };
  Kind kind = kText;
  double value = 0;
};

// Takes a sign, an exponent, either decimal mark, thousands separators, and true and false. Empty text, ?, NA, N/A,
// NaN, null and the like are missing.
ParsedNumber ParseNumber(absl::string_view text, NumberStyle style);

// Why `text` is no number, and what to do.
std::string WhyNotANumber(absl::string_view text, ParsedNumber::Kind kind);

// '.' or ',' if `text` is a number that can be read with that decimal mark alone; otherwise 0.
char DecimalMarkShownBy(absl::string_view text);

}  // namespace halyard
