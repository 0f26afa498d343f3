#include "chief/web/job_view.h"

#include "chief/report/result_file.h"
#include "chief/report/settings.h"
#include "chief/report/study_report.h"
#include "chief/studies/study_folder.h"
#include "chief/web/curves.h"
#include "job/job.h"
#include "job/tune_spec.h"
#include "tuner/importance.h"

namespace halyard {
namespace {

constexpr size_t kRunPoints = 1000;
constexpr size_t kRunMetrics = 100;
constexpr size_t kTrialPoints = 40;
constexpr size_t kTrialMetrics = 12;
constexpr size_t kMostTrialsListed = 20000;
constexpr size_t kMostTrialsWithCurves = 120;

// Whether a place on a leaderboard of `count` is among `most`: half are the best, and half are spread over the rest.
bool IsChosen(size_t place, size_t count, size_t most) {
  return count <= most || place < most / 2 || place % (2 * count / most + 1) == 0;
}

Json StudyView(const StudyFolder& study) {
  const Tuner& tuner = study.tuner();
  const std::set<std::string> paths = tuner.space().paths();
  Json view = {{"plan", DescribePlan(study.job(), tuner)},
               {"unit", BudgetIsInSteps(study.job()) ? "step" : "epoch"},
               {"rungs", tuner.rungs()},
               {"seconds", study.log().seconds()},
               {"paths", paths},
               {"importance", Json::array()},
               {"counts", Json::object()},
               {"best", tuner.Best() != nullptr ? Json(tuner.Best()->id) : Json()}};
  for (const auto& [path, share] : Importances(tuner.space(), tuner.trials(), tuner.factor())) {
    view["importance"].push_back(Json::array({path, share}));
  }
  const char* unfinished = study.UnfinishedStatus();
  Json trials = Json::array();
  size_t place = 0;
  for (const Trial* trial : tuner.Leaderboard()) {
    Json entry = study.DescribeFully(*trial, place + 1, unfinished);
    view["counts"][TextIn(entry, "status")] = NumberIn(view["counts"], TextIn(entry, "status")) + 1;
    const size_t count = tuner.trials().size();
    if (trial->running || IsChosen(place, count, kMostTrialsWithCurves)) {
      entry["curves"] = ReadCurves(study.FolderOf({trial->id}) / "metrics.jsonl", kTrialPoints, kTrialMetrics);
    }
    if (entry.contains("curves") || IsChosen(place, count, kMostTrialsListed)) {
      // Without their names, which would be most of the page.
      Json values = Json::array();
      for (const std::string& path : paths) values.push_back(EntryIn(entry["parameters"], path));
      entry["parameters"] = std::move(values);
      for (Json& rung : entry["rungs"]) rung = Json::array({rung["budget"], rung["objective"]});
      trials.push_back(std::move(entry));
    }
    ++place;
  }
  view["trials"] = std::move(trials);
  return view;
}

}  // namespace

absl::StatusOr<Json> JobView(const Path& folder) {
  ASSIGN_OR_RETURN(const proto::Job job, LoadJob(folder / "job.json"));
  Json view = {{"folder", folder.string()},
               {"job", PublicJob(job)},
               {"result", ReadResultHead(folder)},
               {"roles", ReadJsonFile(folder / "roles.json").value_or(Json::array())},
               {"curves", ReadCurves(folder / "metrics.jsonl", kRunPoints, kRunMetrics)},
               {"evaluations", ReadCurves(folder / "evaluations.jsonl", kRunPoints, kRunMetrics)}};
  if (job.has_tune() && Exists(folder / "study.jsonl")) {
    ASSIGN_OR_RETURN(const StudyFolder study, StudyFolder::Read(folder));
    view["study"] = StudyView(study);
  }
  return view;
}

}  // namespace halyard
