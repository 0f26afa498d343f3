#include "data/unicode.h"

#include <utf8proc.h>

#include <cstdlib>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace halyard {
namespace {

const utf8proc_uint8_t* Bytes(absl::string_view text) { return reinterpret_cast<const utf8proc_uint8_t*>(text.data()); }

// Takes the first character off the text. Negative if its bytes are not UTF-8.
int32_t TakeCharacter(absl::string_view& text) {
  int32_t character = static_cast<uint8_t>(text[0]);
  const int64_t length = character < 0x80 ? 1 : utf8proc_iterate(Bytes(text), text.size(), &character);
  text.remove_prefix(std::max<int64_t>(length, 1));
  return length > 0 ? character : -1;
}

void Append(int32_t character, std::string& text) {
  if (character < 0x80) return text.push_back(character);
  utf8proc_uint8_t bytes[4];
  text.append(reinterpret_cast<char*>(bytes), utf8proc_encode_char(character, bytes));
}

bool IsSpace(int32_t character) {
  if (character < 0x80) return absl::ascii_isspace(character);
  const utf8proc_category_t category = utf8proc_category(character);
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

bool IsPunctuation(int32_t character) {
  if (character < 0x80) return absl::ascii_ispunct(character);
  const utf8proc_category_t category = utf8proc_category(character);
  return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
}

int32_t Lowercase(int32_t character) {
  return character < 0x80 ? static_cast<uint8_t>(absl::ascii_tolower(character)) : utf8proc_tolower(character);
}

std::string Composed(absl::string_view text) {
  // The library orders a run of accents in quadratic time, so it gets the text in pieces.
  constexpr size_t kPieceBytes = 256;
  std::string composed;
  while (!text.empty()) {
    size_t length = std::min(text.size(), kPieceBytes);
    while (length < text.size() && length < 2 * kPieceBytes && (text[length] & 0x80) != 0) ++length;
    while (length < text.size() && (text[length] & 0xc0) == 0x80) ++length;
    utf8proc_uint8_t* piece = nullptr;
    const int64_t size = utf8proc_map(Bytes(text), length, &piece, UTF8PROC_COMPOSE);
    const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(piece, std::free);
    if (size > 0) composed.append(reinterpret_cast<char*>(piece), size);
    text.remove_prefix(length);
  }
  return composed;
}

}  // namespace

bool IsAscii(absl::string_view text) {
  uint8_t all = 0;
  const uint8_t* bytes = Bytes(text);
  const size_t size = text.size();
#pragma omp simd reduction(| : all)
  for (size_t i = 0; i < size; ++i) all |= bytes[i];
  return all < 0x80;
}

bool IsUtf8(absl::string_view text) {
  if (IsAscii(text)) return true;
  while (!text.empty()) {
    if (TakeCharacter(text) < 0) return false;
  }
  return true;
}

std::string Normalized(absl::string_view text) {
  if (IsAscii(text)) return std::string(absl::StripAsciiWhitespace(text));
  constexpr int32_t kZeroWidthSpace = 0x200b;
  constexpr int32_t kByteOrderMark = 0xfeff;
  const std::string composed = Composed(text);
  std::string result;
  for (absl::string_view rest = composed; !rest.empty();) {
    const int32_t character = TakeCharacter(rest);
    if (character == kZeroWidthSpace || character == kByteOrderMark) continue;
    Append(character >= 0x80 && IsSpace(character) ? ' ' : character, result);
  }
  absl::StripAsciiWhitespace(&result);
  return result;
}

std::string FoldedName(absl::string_view name) {
  if (!IsUtf8(name)) return std::string(name);
  const std::string normalized = Normalized(name);
  std::string folded;
  for (absl::string_view rest = normalized; !rest.empty();) {
    const int32_t character = TakeCharacter(rest);
    const bool separates = IsSpace(character) || character == '-' || character == '_';
    if (!separates || !folded.ends_with('_')) Append(separates ? '_' : Lowercase(character), folded);
  }
  return folded;
}

Tokenizer::Tokenizer(Rules rules) : rules_(rules) {
  for (size_t c = 0; c < ascii_.size(); ++c) ascii_[c] = TreatmentOf(c);
}

Tokenizer::Treatment Tokenizer::TreatmentOf(int32_t character) const {
  if (rules_.strip_punctuation && IsPunctuation(character)) return {character, false, false};
  if (!rules_.characters && IsSpace(character)) return {character, false, true};
  return {rules_.lowercase ? Lowercase(character) : character, true, rules_.characters};
}

const std::vector<absl::string_view>& Tokenizer::Split(absl::string_view text, size_t most) {
  constexpr size_t kPieceBytes = 256;
  constexpr size_t kLongestCharacter = 4;
  std::string normalized;
  if (!IsAscii(text)) text = normalized = Normalized(text);
  size_t length = 0;
  size_t count = 0;
  while (!text.empty() && count < most) {
    if (joined_.size() < length + kPieceBytes * kLongestCharacter)
      joined_.resize(2 * (length + kPieceBytes * kLongestCharacter));
    if (ends_.size() < count + kPieceBytes + 1) ends_.resize(2 * (count + kPieceBytes));
    char* const joined = joined_.data();
    uint32_t* const ends = ends_.data();
    size_t last_end = count == 0 ? 0 : ends[count - 1];
    for (size_t i = 0; i < kPieceBytes && !text.empty(); ++i) {
      Treatment treatment;
      if (const auto byte = static_cast<uint8_t>(text[0]); byte < ascii_.size()) {
        text.remove_prefix(1);
        treatment = ascii_[byte];
        joined[length] = treatment.written;
        length += treatment.kept;
      } else {
        treatment = TreatmentOf(TakeCharacter(text));
        if (treatment.kept)
          length += utf8proc_encode_char(treatment.written, reinterpret_cast<uint8_t*>(joined + length));
      }
      // With no branch, since where a word ends cannot be predicted.
      const bool ends_token = treatment.ends_token & (length > last_end);
      ends[count] = length;
      count += ends_token;
      last_end = ends_token ? length : last_end;
    }
    if (text.empty() && length > last_end) ends[count++] = length;
  }
  tokens_.resize(std::min(count, most));
  for (size_t i = 0, begin = 0; i < tokens_.size(); begin = ends_[i++])
    tokens_[i] = {&joined_[begin], ends_[i] - begin};
  return tokens_;
}

std::string Quoted(absl::string_view bytes) {
  constexpr size_t kMostBytes = 60;
  size_t length = std::min(bytes.size(), kMostBytes);
  while (length < bytes.size() && length < kMostBytes + 3 && (bytes[length] & 0xc0) == 0x80) ++length;
  const absl::string_view shown = bytes.substr(0, length);
  return absl::StrCat("\"", IsUtf8(shown) ? absl::Utf8SafeCHexEscape(shown) : absl::CHexEscape(shown),
                      length < bytes.size() ? "...\"" : "\"");
}

}  // namespace halyard
