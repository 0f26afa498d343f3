#include "tools/study_commands.h"

#include "absl/strings/str_format.h"
#include "base/console.h"
#include "base/text.h"
#include "chief/report/progress.h"
#include "chief/report/study_report.h"
#include "chief/report/summary.h"
#include "chief/studies/study_folder.h"
#include "tools/csv_output.h"
#include "tuner/importance.h"

namespace halyard {
namespace {

constexpr char kHelp[] =
    R"(usage: halyard study show DIR                   the leaderboard, the rungs, and which parameters mattered
       halyard study export DIR [--out=FILE]    every trial, as CSV, or as JSON if FILE ends in .json
                                [--format=csv|json]

Both work while the study runs.

example: halyard study export runs/fashion_study-0123456789 --out=trials.csv)";

// By id.
std::vector<Json> DescribeAll(const StudyFolder& study) {
  const char* unfinished = study.UnfinishedStatus();
  std::vector<Json> trials(study.tuner().trials().size());
  int rank = 0;
  for (const Trial* trial : study.tuner().Leaderboard())
    trials[trial->id] = study.DescribeFully(*trial, ++rank, unfinished);
  return trials;
}

std::string RungTable(const Tuner& tuner) {
  std::map<double, std::vector<double>> costs;
  for (const Trial& trial : tuner.trials()) {
    for (const Result& result : trial.results) costs[result.budget].push_back(result.cost);
  }
  std::vector<Words> rows = {{"rung", "trials", "best", "median"}};
  for (auto& [budget, each] : costs) {
    std::ranges::sort(each);
    const auto shown = [&](double cost) { return absl::StrFormat("%.4g", tuner.ObjectiveOfCost(cost)); };
    rows.push_back({absl::StrCat(budget), absl::StrCat(each.size()), shown(each[0]),
                    shown((each[(each.size() - 1) / 2] + each[each.size() / 2]) / 2)});
  }
  return Table(rows);
}

std::string ImportanceTable(const Tuner& tuner) {
  std::vector<Words> rows = {{"what mattered", "share of the ranking that it explains"}};
  for (const auto& [path, share] : Importances(tuner.space(), tuner.trials(), tuner.factor())) {
    rows.push_back({path, absl::StrFormat("%s %.0f%%", Bar(share), 100 * share)});
  }
  return Table(rows);
}

void Show(const StudyFolder& study) {
  const Tuner& tuner = study.tuner();
  const std::vector<Json> trials = DescribeAll(study);
  std::map<std::string, int> statuses;
  for (const Json& trial : trials) ++statuses[trial["status"]];
  std::string counts;
  for (const auto& [status, count] : statuses) absl::StrAppend(&counts, count, " ", status, ", ");
  Say(absl::StrCat(study.job().name(), ": ", DescribePlan(study.job(), tuner), "\n", counts, "after ",
                   TimeSpan(study.log().seconds())));
  if (trials.empty()) return;
  Say(absl::StrCat("\n", LeaderboardText(trials, tuner.objective(), trials.size()), "\n\n", RungTable(tuner), "\n\n",
                   ImportanceTable(tuner)));
}

void AppendCell(const Json& value, std::string& row) {
  if (value.is_number() || value.is_null()) {
    absl::StrAppend(&row, value.is_null() ? "" : JsonText(value), ",");
  } else {
    AppendTextCell(value.is_string() ? value.get<std::string>() : JsonText(value), row);
  }
}

std::string AsCsv(const StudyFolder& study) {
  const Words fields = {"id", "status", "rank", "epochs", "seconds", "objective", "mean_on_new_seeds", "error"};
  const std::set<std::string> paths = study.tuner().space().paths();
  std::string text;
  for (const std::string& field : fields)
    AppendTextCell(field == "objective" ? study.tuner().objective() : field, text);
  for (const std::string& path : paths) AppendTextCell(path, text);
  EndRow(text);
  for (const Json& trial : DescribeAll(study)) {
    for (const std::string& field : fields) AppendCell(trial.value(field, Json()), text);
    for (const std::string& path : paths) AppendCell(trial["parameters"].value(path, Json()), text);
    EndRow(text);
  }
  return text;
}

absl::Status Export(const StudyFolder& study, const Arguments& arguments) {
  const std::optional<Path> out = arguments.File("out");
  const std::string format = arguments.Text("format").value_or(out && out->extension() == ".json" ? "json" : "csv");
  if (format != "csv" && format != "json") return BadInput("--format takes csv or json");
  if (out && Exists(*out)) return BadInput(out->string(), " exists; remove it first, or choose another --out");
  const std::string text = format == "csv" ? AsCsv(study) : JsonText(DescribeAll(study), 2) + "\n";
  return out ? ReplaceFile(*out, text) : WriteToStandardOutput(text);
}

absl::Status Execute(const std::string& verb, const Words& words) {
  if (verb != "show" && verb != "export")
    return BadInput("unknown study command \"", verb, "\"; ", SpellingHint(verb, {"show", "export"}));
  ASSIGN_OR_RETURN(const Arguments arguments,
                   Arguments::Parse(words, verb == "show" ? Words() : Words{"out", "format"}));
  if (arguments.rest().size() != 1) return BadInput("give one study's folder\n", kHelp);
  ASSIGN_OR_RETURN(const StudyFolder study, StudyFolder::Read(Resolve(CallerFolder(), arguments.rest()[0])));
  if (verb == "export") return Export(study, arguments);
  Show(study);
  return absl::OkStatus();
}

}  // namespace

int StudyCommand(const Words& words) {
  if (AsksForHelp(words)) return Help(kHelp);
  return Conclude(words.empty() ? BadInput("give a command\n", kHelp)
                                : Execute(words[0], {words.begin() + 1, words.end()}));
}

}  // namespace halyard
