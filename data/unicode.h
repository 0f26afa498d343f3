// UTF-8 text, as users' files hold it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace halyard {

bool IsAscii(absl::string_view text);
bool IsUtf8(absl::string_view text);

// Composes accents (NFC), makes every kind of space a plain one and trims the ends, so that text that looks the same
// is the same. `text` must be UTF-8.
std::string Normalized(absl::string_view text);

// Equal for names that differ only in letter case, or in spaces, hyphens and underscores between their words.
std::string FoldedName(absl::string_view name);

// Cuts text into words or characters.
class Tokenizer {
 public:
  struct Rules {
    bool characters = false;
    bool lowercase = true;
    bool strip_punctuation = true;
  };

  explicit Tokenizer(Rules rules);

  // The first `most` tokens, which last until the next call. `text` must be UTF-8.
  const std::vector<absl::string_view>& Split(absl::string_view text, size_t most);

 private:
  struct Treatment {
    int32_t written;
    bool kept;
    bool ends_token;
  };

  Treatment TreatmentOf(int32_t character) const;

  Rules rules_;
  std::array<Treatment, 128> ascii_;
  // The tokens end to end, and where each ends.
  std::string joined_;
  std::vector<uint32_t> ends_;
  std::vector<absl::string_view> tokens_;
};

// For a message: in quotes, shortened, and with anything unprintable escaped.
std::string Quoted(absl::string_view bytes);

}  // namespace halyard
