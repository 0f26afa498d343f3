#include "base/fuzzing.h"
#include "base/testing.h"
#include "chief/commands/metric_lines.h"

namespace halyard {

std::vector<std::string> FuzzSeeds() {
  return {"{\"loss\": 1.5e-3, \"name\": \"nan \\\" inf\"}\r\n", "12% [==> ]\r {\"loss\": NaN, \"info\": -Infinity}\n"};
}

// How the output is cut into pieces changes nothing.
bool Fuzz(absl::string_view input) {
  const std::vector<Json> at_once = MetricLines().Take(input);
  MetricLines lines;
  std::vector<Json> by_bytes;
  for (size_t at = 0; at < input.size(); ++at)
    std::ranges::move(lines.Take(input.substr(at, 1)), std::back_inserter(by_bytes));
  EXPECT_EQ(by_bytes, at_once);
  return !at_once.empty();
}

}  // namespace halyard
