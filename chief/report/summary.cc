#include "chief/report/summary.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "chief/report/progress.h"

namespace halyard {
namespace {

std::string ShortName(const std::string& path, const Json& parameters) {
  for (size_t dot = path.rfind('.'); dot != std::string::npos && dot > 0; dot = path.rfind('.', dot - 1)) {
    int sharing = 0;
    for (const auto& [other, value] : parameters.items()) sharing += other.ends_with(path.substr(dot));
    if (sharing == 1) return path.substr(dot + 1);
  }
  return path;
}

std::string ValueText(const Json& value) {
  if (value.is_null()) return "-";
  if (value.is_number_float()) return absl::StrFormat("%.4g", value.get<double>());
  return value.is_string() ? value.get<std::string>() : JsonText(value);
}

}  // namespace

std::string LeaderboardText(std::vector<Json> trials, const std::string& objective, size_t trial_count) {
  std::ranges::sort(trials, {}, [](const Json& trial) { return trial["rank"].get<int>(); });
  trials.resize(std::min(trials.size(), kMostLeaderboardRows));
  // A trial lacks the parameters whose conditions it does not meet.
  std::map<std::string, Json> sorted;
  for (const Json& trial : trials) {
    for (const auto& [path, value] : trial["parameters"].items()) sorted[path];
  }
  const Json paths = sorted;
  const bool has_finalists =
      std::ranges::any_of(trials, [](const Json& trial) { return trial.contains("mean_on_new_seeds"); });
  std::vector<std::vector<std::string>> rows = {{"trial", "epochs", objective}};
  if (has_finalists) rows[0].emplace_back("on new seeds");
  for (const auto& [path, value] : paths.items()) rows[0].push_back(ShortName(path, paths));
  for (const Json& trial : trials) {
    auto& row = rows.emplace_back();
    row = {ValueText(trial["id"]), ValueText(trial["epochs"]),
           ValueText(trial[trial.contains("error") ? "status" : "objective"])};
    if (trial["status"] == "running") row[0] += " (running)";
    if (has_finalists) row.push_back(ValueText(trial.value("mean_on_new_seeds", Json())));
    for (const auto& [path, value] : paths.items()) row.push_back(ValueText(trial["parameters"].value(path, Json())));
  }
  return Table(rows) +
         (trial_count > trials.size() ? absl::StrCat("\nand ", trial_count - trials.size(), " more") : "");
}

std::string ParametersText(const Json& parameters) {
  std::vector<std::string> parts;
  for (const auto& [path, value] : parameters.items()) {
    parts.push_back(ShortName(path, parameters) + " " + ValueText(value));
  }
  return absl::StrJoin(parts, "  ");
}

std::string BottleneckText(const Json& result) {
  const Json& parts = EntryIn(result, "step_seconds");
  const std::string cause = ValueText(result.value("bottleneck", Json()));
  if (!parts.contains(cause)) return "";
  double step = 0;
  for (const Json& part : parts) step += part.is_number() ? part.get<double>() : 0;
  const auto [scale, unit] = step >= 1      ? std::pair(1.0, "s")
                             : step >= 1e-3 ? std::pair(1e3, "ms")
                                            : std::pair(1e6, "µs");
  return absl::StrFormat("bottleneck: %s, %.0f%% of a %.3g %s step; %s", cause, 100 * NumberIn(parts, cause) / step,
                         step * scale, unit, ValueText(result.value("advice", Json())));
}

std::string Summary(const Json& result, const Path& folder, const std::string& train_command) {
  std::vector<std::string> lines;
  if (!result.value("trials", Json()).empty())
    lines = {"", LeaderboardText(result["trials"], result["objective"], result.value("trial_count", 0)), ""};
  const double rate = result.value("examples_per_second", 0.0);
  const std::string time = TimeSpan(result.value("seconds", 0.0));
  lines.push_back(absl::StrCat(ValueText(result["status"]), ": ",
                               rate == 0 ? time
                                         : absl::StrCat(Count(result.value("steps", int64_t{0}), "step"), " in ", time,
                                                        ", ", Grouped(rate), " examples a second"),
                               "; results are in ", folder.string()));
  const Json best = result.value("best", Json());
  if (!best.is_null()) {
    lines.push_back(absl::StrCat("best: trial ", ValueText(best["id"]), "  ", ParametersText(best["parameters"])));
  }
  if (const std::string metrics = MetricsText(result.value("metrics", Json::object())); !metrics.empty()) {
    lines.push_back(metrics);
  }
  if (const std::string line = BottleneckText(result); !line.empty()) lines.push_back(line);
  if (!best.is_null()) {
    lines.push_back(absl::StrCat("train it again with:\n  ", train_command,
                                 " --job=", ShellWord((folder / "best/job.json").string())));
  }
  return absl::StrJoin(lines, "\n");
}

}  // namespace halyard
