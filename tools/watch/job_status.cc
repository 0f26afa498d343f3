#include "tools/watch/job_status.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "chief/listing.h"
#include "chief/report/progress.h"
#include "chief/report/result_file.h"
#include "chief/report/summary.h"
#include "chief/web/curves.h"

namespace halyard {
namespace {

using Words = std::vector<std::string>;

std::string RunName(const Json& run) {
  return EntryIn(run, "trial").is_number() ? absl::StrCat("trial ", NumberIn(run, "trial")) : "";
}

std::string StepText(const Json& run) {
  const int64_t step = NumberIn(run, "step");
  const int64_t last = NumberIn(run, "last_step");
  // A command has no steps.
  if (step == 0 && last == 0) return "";
  return absl::StrCat("step ", Grouped(step), last > 0 ? " of " + Grouped(last) : "");
}

std::string Joined(Words parts, const char* separator) {
  std::erase(parts, "");
  return absl::StrJoin(parts, separator);
}

std::string RunText(const Json& run) {
  const double rate = NumberIn(run, "examples_per_second");
  return Joined({RunName(run), StepText(run), rate > 0 ? absl::StrFormat("epoch %.2f", NumberIn(run, "epochs")) : "",
                 rate > 0 ? Grouped(rate) + " ex/s" : "", MetricsText(EntryIn(run, "metrics"))},
                "  ");
}

std::string StudyText(const Json& study) {
  const int planned = NumberIn(study, "planned_trials");
  const Json& best = EntryIn(study, "best");
  return absl::StrCat(Count(NumberIn(study, "trials"), "trial"), planned > 0 ? " of " + Grouped(planned) : "",
                      " started; ",
                      best.is_number() ? "best " + MetricsText({{TextIn(study, "objective"), best}}) : "no result yet");
}

std::string RoleTable(const Json& status) {
  constexpr size_t kMostNamed = 4;
  const Json& runs = EntryIn(status, "runs");
  std::vector<Words> rows = {{"role", "address", "pid", "state", "progress", "doing", "waits for"}};
  for (const Json& role : EntryIn(status, "roles")) {
    Words progress;
    for (const Json& index : EntryIn(role, "runs")) {
      if (!index.is_number_unsigned() || !runs.is_array() || index >= runs.size()) continue;
      const Json& run = runs[index.get<size_t>()];
      progress.push_back(Joined({RunName(run), StepText(run)}, " "));
    }
    Words awaited;
    for (const Json& name : EntryIn(role, "waits_for"))
      awaited.push_back(name.is_string() ? name.get<std::string>() : "");
    const double seconds = NumberIn(role, "seconds");
    rows.push_back({TextIn(role, "name"), TextIn(role, "address"), role.contains("pid") ? JsonText(role["pid"]) : "",
                    TextIn(role, "state"), Listing(progress, /*most=*/2, ", "),
                    Joined({TextIn(role, "doing"), seconds >= 1 ? "(" + TimeSpan(seconds) + ")" : ""}, " "),
                    Listing(awaited, kMostNamed, ", ")});
  }
  return Table(rows);
}

}  // namespace

bool IsJobFolder(const Path& path) { return Exists(path / "folder.json"); }

Json StatusAtRest(const Path& folder) {
  Json status = {{"folder", folder.string()}, {"status", "unfinished"}};
  if (const Json result = ReadResultHead(folder); !result.is_null()) {
    status.update(result);
    return status;
  }
  constexpr size_t kMostMetrics = 8;
  const Json curves = ReadCurves(folder / "metrics.jsonl", /*most_points=*/2, kMostMetrics);
  for (const auto& [name, points] : curves.items()) {
    status["steps"] = std::max(EntryIn(status, "steps"), points.back().front());
    status["metrics"][name] = points.back().back();
  }
  return status;
}

std::string StatusText(const Json& status) {
  const std::string state = TextIn(status, "status");
  Words lines = {Joined({TextIn(status, "folder"), state}, ": ")};
  if (state == "running") {
    lines[0] += " for " + TimeSpan(NumberIn(status, "seconds"));
  } else {
    const int64_t steps = NumberIn(status, "steps");
    absl::StrAppend(&lines[0], steps > 0 ? " after " + Count(steps, "step") : "",
                    state == "done" ? "" : "; no chief is running, and the same command resumes the job");
    lines.insert(lines.end(), {TextIn(status, "error"), MetricsText(EntryIn(status, "metrics"))});
  }
  if (status.contains("study")) lines.push_back(StudyText(status["study"]));
  for (const Json& run : EntryIn(status, "runs")) lines.push_back(RunText(run));
  lines.push_back(BottleneckText(status));
  if (state == "running") lines.push_back("\n" + RoleTable(status));
  return Joined(lines, "\n");
}

}  // namespace halyard
