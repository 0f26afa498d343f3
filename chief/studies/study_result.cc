#include "chief/studies/study_result.h"

#include "chief/report/result_file.h"
#include "chief/report/summary.h"
#include "chief/sizing.h"

namespace halyard {
namespace {

absl::Status NoWinner(const StudyFolder& study) {
  const std::vector<Trial>& trials = study.tuner().trials();
  const auto ended_well = [](const Trial& trial) { return !trial.error && !trial.results.empty(); };
  if (std::ranges::any_of(trials, ended_well))
    return Failure("the checkpoints of all trials that did not fail are gone");
  if (study.log().first_error()) return Failure("every trial failed; ", *study.log().first_error());
  return Failure("no trial reached its first rung within tune.max_seconds");
}

// Returns the winner's metrics.
absl::StatusOr<Json> Crown(const ChiefContext& context, const StudyFolder& study, const Trial& winner, bool tests) {
  ASSIGN_OR_RETURN(Json result, study.log().LastResultOf(winner.id));
  RETURN_IF_ERROR(study.PublishBest(winner, result));
  if (!tests) return result["metrics"];
  ASSIGN_OR_RETURN(proto::Job job, study.JobOf({winner.id}));
  FitTraining(job);
  ASSIGN_OR_RETURN(const Checkpoint checkpoint, Checkpoint::Open(study.CheckpointOf(winner)));
  ASSIGN_OR_RETURN(const Json scores, ScoreCheckpoint(context, job, checkpoint, /*tests=*/true));
  result["metrics"].update(scores);
  RETURN_IF_ERROR(WriteJsonFile(study.path() / "best/result.json", result));
  return result["metrics"];
}

}  // namespace

RunOutcome ConcludeStudy(const ChiefContext& context, const StudyFolder& study, absl::Status status,
                         const Json& figures) {
  const Tuner& tuner = study.tuner();
  const Trial* winner = tuner.Best();
  absl::StatusOr<Json> metrics = Json::object();
  if (winner != nullptr) metrics = Crown(context, study, *winner, status.ok() && context.data.test);
  status.Update(winner != nullptr ? metrics.status() : NoWinner(study));

  const std::vector<const Trial*> ranked = tuner.Leaderboard();
  std::vector<int> ranks(ranked.size());
  StudyLog::Figures sums;
  for (size_t place = 0; place < ranked.size(); ++place) {
    ranks[ranked[place]->id] = place + 1;
    const StudyLog::Figures& own = study.log().FiguresOf(ranked[place]->id);
    sums.steps += own.steps;
    sums.examples += own.examples;
    sums.recoveries += own.recoveries;
  }
  const auto describe = [&](const Trial& trial) { return study.Describe(trial, ranks[trial.id], "interrupted"); };
  Json result = StatusFields(status);
  result.update({{"steps", sums.steps}, {"examples", sums.examples}});
  result.update(figures);
  result.update({{"device", context.device},
                 {"recoveries", sums.recoveries},
                 {"metrics", metrics.value_or(Json::object())},
                 {"objective", tuner.objective()},
                 {"best", winner != nullptr ? describe(*winner) : Json()},
                 {"trial_count", ranked.size()}});
  if (!study.job().has_command()) result.update(context.data.ResultFields());

  // A trial at a time, so that a large study needs no more memory here.
  status.Update(ReplaceFile(study.path() / "result.json", [&](const ByteSink& write) {
    const std::string head = JsonText(result, 2);
    RETURN_IF_ERROR(write(head.substr(0, head.rfind('\n')) + kTrialsOpening));
    for (const Trial& trial : tuner.trials())
      RETURN_IF_ERROR(write((trial.id == 0 ? "\n    " : ",\n    ") + JsonText(describe(trial))));
    return write("\n  ]\n}\n");
  }));
  for (size_t place = 0; place < std::min(ranked.size(), kMostLeaderboardRows); ++place)
    result["trials"].push_back(describe(*ranked[place]));
  return {status, result};
}

}  // namespace halyard
