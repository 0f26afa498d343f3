// UTF-8 text, as users' files hold it.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"

namespace halyard {

bool IsAscii(absl::string_view text);
bool IsUtf8(absl::string_view text);

// Composes accents (NFC), makes every kind of space a plain one and trims the ends, so that text that looks the same
// is the same. `text` must be UTF-8.
std::string Normalized(absl::string_view text);

// Equal for names that differ only in letter case, or in spaces, hyphens and underscores between their words.
std::string FoldedName(absl::string_view name);

struct TokenRules {
  bool characters = false;
  bool lowercase = true;
  bool strip_punctuation = true;
};

// Shows `visit` each word or character until it returns false. `text` must be UTF-8.
void ForEachToken(absl::string_view text, const TokenRules& rules, absl::FunctionRef<bool(absl::string_view)> visit);

// For a message: in quotes, shortened, and with anything unprintable escaped.
std::string Quoted(absl::string_view bytes);

}  // namespace halyard
