#include "chief/report/study_report.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/console.h"
#include "base/text.h"
#include "chief/report/progress.h"
#include "chief/report/summary.h"
#include "chief/watch/live_job.h"
#include "job/proto_json.h"
#include "job/tune_spec.h"

namespace halyard {
namespace {

const char* UnitOf(const proto::Job& job) { return BudgetIsInSteps(job) ? "step" : "epoch"; }

}  // namespace

std::string DescribePlan(const proto::Job& job, const Tuner& tuner) {
  const proto::Tune& tune = job.tune();
  const std::optional<int> trials = tuner.planned_trials();
  std::string text =
      absl::StrCat(ToJson(tune.search()).begin().key(), " search", trials ? " of " + Count(*trials, "trial") : "",
                   " to ", proto::Tune::Direction_Name(tune.direction()), " ", tune.objective());
  if (tune.has_parallel_trials()) absl::StrAppend(&text, ", ", tune.parallel_trials(), " at a time");
  if (tune.scheduler().has_none()) return text;
  return absl::StrCat(text, "; ", ToJson(tune.scheduler()).begin().key(), " with rungs at ",
                      absl::StrJoin(tuner.rungs(), ", "), " ", UnitOf(job), "s");
}

std::string DescribeResult(const proto::Job& job, const Tuner& tuner, const Assignment& assignment,
                           const Json& result) {
  const std::string& objective = tuner.objective();
  std::string name = absl::StrCat("trial ", assignment.trial);
  if (assignment.repeat > 0) {
    absl::StrAppend(&name, " on new seed ", assignment.repeat);
  } else if (!job.tune().scheduler().has_none()) {
    absl::StrAppendFormat(&name, " to %s %g", UnitOf(job), assignment.budget);
  }
  return absl::StrFormat(
      "%s: %s  (%s)", name,
      result.contains("error")
          ? (result["error"] == LiveJob::kStopped ? "" : "failed: ") + result["error"].get<std::string>()
          : MetricsText({{objective, result["metrics"].value(objective, Json())}}),
      ParametersText(tuner.ParametersOf(tuner.trials()[assignment.trial])));
}

std::string Forecast(const proto::Job& job, const Tuner& tuner, const StudyPace& pace) {
  const proto::Tune& tune = job.tune();
  const double allowed = tune.has_max_seconds() ? std::max(0.0, tune.max_seconds() - pace.seconds) : INFINITY;
  const int started = tuner.trials().size();
  const double fitting = std::min<double>(kMostTrials, started * (1 + allowed / pace.seconds));
  const bool has_end = tuner.planned_trials() || tune.has_max_seconds();
  const Schedule::Forecast plan = tuner.Plan(
      has_end ? std::max<int>(started, std::min<double>(tuner.planned_trials().value_or(kMostTrials), fitting))
              : started);
  const double left = tuner.planned_trials()
                          ? std::min(allowed, std::max(0.0, plan.budget - pace.budget_spent) / pace.budget_per_second)
                          : allowed;

  std::vector<std::string> parts = {"study"};
  const double done = pace.seconds / (pace.seconds + left);
  if (has_end) parts[0] += absl::StrFormat("%s %.0f%%", OutputIsTerminal() ? " " + Bar(done) : "", 100 * done);
  const Trial* best = tuner.Best();
  parts.push_back(best != nullptr ? "best " + MetricsText({{tuner.objective(), *tuner.ObjectiveOf(*best)}})
                                  : "no result yet");
  if (has_end) parts.push_back("about " + TimeSpan(left) + " left");
  if (pace.checkpoint_bytes > 0) {
    double most =
        static_cast<double>(pace.checkpoint_bytes) / pace.checkpoints * std::max(pace.checkpoints, plan.checkpoints);
    if (tune.has_max_checkpoint_bytes()) most = std::min<double>(most, tune.max_checkpoint_bytes());
    parts.push_back(absl::StrCat("checkpoints ", ByteSize(pace.checkpoint_bytes), ", up to about ",
                                 ByteSize(std::max<double>(most, pace.checkpoint_bytes))));
  }
  return absl::StrJoin(parts, "  ");
}

}  // namespace halyard
