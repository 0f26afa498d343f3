#include "chief/commands/metric_lines.h"

#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace halyard {
namespace {

constexpr size_t kLongestLine = 1 << 16;

std::string WithNulls(absl::string_view line) {
  std::string text;
  for (bool quoted = false; !line.empty();) {
    size_t length = line[0] == '\\' && line.size() > 1 ? 2 : 1;
    quoted ^= line[0] == '"';
    const auto words = {"-infinity", "infinity", "-inf", "inf", "-nan", "nan"};
    const auto* word =
        std::ranges::find_if(words, [&](const char* each) { return absl::StartsWithIgnoreCase(line, each); });
    if (!quoted && word != words.end()) {
      text += "null";
      length = std::strlen(*word);
    } else {
      text.append(line.data(), length);
    }
    line.remove_prefix(length);
  }
  return text;
}

Json MetricsIn(absl::string_view line) {
  Json metrics = Json::object();
  line = absl::StripAsciiWhitespace(line);
  if (!absl::StartsWith(line, "{") || line.size() >= kLongestLine) return metrics;
  const Json record = ParseJson(WithNulls(line)).value_or(Json::object());
  for (const auto& [name, value] : record.items()) {
    if (value.is_number() || value.is_null()) metrics[name] = value;
  }
  return metrics;
}

}  // namespace

std::vector<Json> MetricLines::Take(absl::string_view bytes) {
  std::vector<Json> found;
  while (true) {
    // A progress bar ends its lines with a carriage return.
    const size_t end = bytes.find_first_of("\r\n");
    absl::StrAppend(&unfinished_, bytes.substr(0, std::min(end, kLongestLine - unfinished_.size())));
    if (end == absl::string_view::npos) return found;
    if (Json metrics = MetricsIn(std::exchange(unfinished_, {})); !metrics.empty()) found.push_back(std::move(metrics));
    bytes.remove_prefix(end + 1);
  }
}

}  // namespace halyard
