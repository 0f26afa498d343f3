#include "tools/launch/yaml.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

namespace halyard {
namespace {

bool NeedsNoQuotes(const std::string& text) {
  static const auto* const kKeywords =
      new std::set<std::string>{"y", "n", "yes", "no", "on", "off", "true", "false", "null"};
  return !text.empty() && (absl::ascii_isalpha(text[0]) || text[0] == '/') &&
         !kKeywords->contains(absl::AsciiStrToLower(text)) && std::ranges::all_of(text, [](char c) {
           return absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '/' || c == '_';
         });
}

bool SuitsBlock(const std::string& text) {
  return text.ends_with('\n') && !text.ends_with("\n\n") && absl::ascii_isgraph(text[0]) &&
         std::ranges::all_of(text, [](char c) { return absl::ascii_isprint(c) || c == '\n'; });
}

std::string Scalar(const Json& value) {
  if (value.is_string() && NeedsNoQuotes(value)) return value;
  // JSON is YAML, but for these: the first is forbidden there, and the others break lines.
  return absl::StrReplaceAll(JsonText(value),
                             {{"\x7f", "\\x7f"}, {"\xc2\x85", "\\N"}, {"\u2028", "\\L"}, {"\u2029", "\\P"}});
}

// Each line but the first starts with `indent`.
std::string Block(const Json& value, const std::string& indent) {
  const std::string deeper = indent + "  ";
  if (value.is_string() && SuitsBlock(value)) {
    const std::string text = value;
    return absl::StrReplaceAll("|\n" + text.substr(0, text.size() - 1), {{"\n", "\n" + indent}});
  }
  if (!value.is_structured() || value.empty()) return Scalar(value);
  std::string text;
  for (const auto& [key, item] : value.items()) {
    if (!text.empty()) text += "\n" + indent;
    const bool nested = item.is_structured() && !item.empty();
    text += value.is_array() ? "- " : Scalar(key) + (nested ? ":\n" + deeper : ": ");
    text += Block(item, deeper);
  }
  return text;
}

}  // namespace

std::string YamlText(const Json& object) { return "---\n" + Block(object, ""); }

}  // namespace halyard
