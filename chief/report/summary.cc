#include "chief/report/summary.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "chief/report/progress.h"

namespace halyard {
namespace {

constexpr size_t kMostRows = 30;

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

std::string TrialTable(const Json& result) {
  std::vector<Json> trials = result["trials"];
  std::ranges::sort(trials, {}, [](const Json& trial) { return trial["rank"].get<int>(); });
  std::vector<std::vector<std::string>> rows = {{"trial", "epochs", result["objective"]}};
  for (const auto& [path, value] : trials[0]["parameters"].items()) {
    rows[0].push_back(ShortName(path, trials[0]["parameters"]));
  }
  for (size_t i = 0; i < std::min(trials.size(), kMostRows); ++i) {
    const Json& trial = trials[i];
    auto& row = rows.emplace_back();
    row = {ValueText(trial["id"]), ValueText(trial["epochs"]),
           trial["status"] == "failed" ? "failed" : ValueText(trial["objective"])};
    for (const Json& value : trial["parameters"]) row.push_back(ValueText(value));
  }
  return Table(rows) +
         (trials.size() > kMostRows ? absl::StrCat("\nand ", trials.size() - kMostRows, " more in result.json") : "");
}

}  // namespace

std::string ParametersText(const Json& parameters) {
  std::vector<std::string> parts;
  for (const auto& [path, value] : parameters.items()) {
    parts.push_back(ShortName(path, parameters) + " " + ValueText(value));
  }
  return absl::StrJoin(parts, "  ");
}

std::string Summary(const Json& result, const Path& folder, const std::string& train_command) {
  std::vector<std::string> lines;
  if (!result.value("trials", Json()).empty()) lines = {"", TrialTable(result), ""};
  lines.push_back(absl::StrCat(ValueText(result["status"]), ": ", Count(result.value("steps", int64_t{0}), "step"),
                               " in ", TimeSpan(result.value("seconds", 0.0)), ", ",
                               Grouped(result.value("examples_per_second", 0.0)), " examples a second; results are in ",
                               folder.string()));
  const Json best = result.value("best", Json());
  if (!best.is_null()) {
    lines.push_back(absl::StrCat("best: trial ", ValueText(best["id"]), "  ", ParametersText(best["parameters"])));
  }
  if (const std::string metrics = MetricsText(result.value("metrics", Json::object())); !metrics.empty()) {
    lines.push_back(metrics);
  }
  if (!best.is_null()) {
    lines.push_back(absl::StrCat("train it again with:\n  ", train_command,
                                 " --job=", ShellWord((folder / "best/job.json").string())));
  }
  return absl::StrJoin(lines, "\n");
}

}  // namespace halyard
