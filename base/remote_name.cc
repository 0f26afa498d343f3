#include "base/remote_name.h"

#include "absl/strings/ascii.h"

namespace halyard {

size_t RemotePrefixLength(std::string_view name) {
  const size_t start = name.starts_with(':');
  size_t at = start;
  while (at < name.size() && (absl::ascii_isalnum(name[at]) || std::string_view("_-.+@ ").find(name[at]) != name.npos))
    ++at;
  if (at == start) return 0;
  if (name.substr(at).starts_with(',')) {
    // Options may hold colons within quotes.
    for (char quote = 0; at < name.size() && (quote != 0 || name[at] != ':'); ++at) {
      if (quote == 0 ? name[at] == '"' || name[at] == '\'' : name[at] == quote) quote = quote == 0 ? name[at] : 0;
      if (quote == 0 && name[at] == '/' && start == 0) return 0;
    }
  }
  if (name.substr(at).starts_with("://")) return at + 3;
  return name.substr(at).starts_with(':') ? at + 1 : 0;
}

}  // namespace halyard
