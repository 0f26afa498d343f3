#include "tensor/key.h"

#include <charconv>
#include <cstring>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/hash.h"

namespace halyard {
namespace {

constexpr size_t kExactBytes = 10;

// Modulo 2^64. Each round of Newton's method doubles the bits that are right.
constexpr uint64_t InverseOf(uint64_t odd) {
  uint64_t inverse = odd;
  for (int round = 0; round < 5; ++round) inverse *= 2 - odd * inverse;
  return inverse;
}

template <typename Integer>
std::optional<Integer> WholeOf(absl::string_view text) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace

Key Key::OfText(int column, absl::string_view text) {
  // "007" and "-0" are names, not numbers.
  if (text == "0" || (!absl::StartsWith(text, "0") && !absl::StartsWith(text, "-0"))) {
    if (const auto id = WholeOf<uint64_t>(text)) return OfUnsigned(column, *id);
    if (const auto id = absl::StartsWith(text, "-") ? WholeOf<int64_t>(text) : std::nullopt)
      return OfSigned(column, *id);
  }
  if (text.size() > kExactBytes || absl::StrContains(text, '\0')) {
    return FromParts(Tag(Kind::kHashedText, column, StableHash(text, 1)), StableHash(text));
  }
  uint64_t words[2] = {};
  text.copy(reinterpret_cast<char*>(words), text.size());
  return FromParts(Tag(Kind::kText, column, words[1]), words[0]);
}

uint64_t Key::id() const {
  uint64_t x = uint64_t{high} << 32 | low;
  x = (x ^ (x >> 32)) * InverseOf(kSecondFactor);
  x = (x ^ (x >> 32)) * InverseOf(kFirstFactor);
  return x ^ (x >> 32) ^ Salt(tag);
}

std::string Key::Spelling() const {
  const uint64_t words[2] = {id(), tag & 0xffff};
  if (kind() == Kind::kText) return reinterpret_cast<const char*>(words);
  if (kind() == Kind::kHashedText) return absl::StrFormat("#%04x%016x", words[1], words[0]);
  return words[1] != 0 ? absl::StrCat(static_cast<int64_t>(words[0])) : absl::StrCat(words[0]);
}

}  // namespace halyard
