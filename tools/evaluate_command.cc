#include "tools/evaluate_command.h"

#include <cmath>

#include "base/console.h"
#include "base/text.h"
#include "chief/job_data.h"
#include "chief/report/progress.h"
#include "data/example_reader.h"
#include "data/split.h"
#include "job/data_spec.h"
#include "nn/metrics.h"
#include "storage/remote/local_copy.h"
#include "tools/source_flags.h"
#include "tools/trained_model.h"

namespace halyard {
namespace {

constexpr char kHelp[] = R"(usage: halyard evaluate DIR [FILE...] [--set=train|validation|test] [--json]

Prints a trained model's loss and metrics on files with labels, which are prepared as the training data was. DIR is a
job folder, a study's folder or a checkpoint.

  --set=train|validation|test   one of the job's own, in place of files; default: test, or else validation
  --json                        prints one JSON object
  --labels=FILE                 the labels of npy or idx files
)";

constexpr char kExample[] = "\n\nexample: halyard evaluate runs/table-0123456789 last_month.csv";

struct ChosenData {
  std::string name;
  proto::Source source;
  int64_t max_bad_records = 0;
  // For a source that validation_split divides: which side.
  std::optional<bool> held_out;
};

absl::StatusOr<ChosenData> ChooseData(const Arguments& arguments, const proto::Data& data) {
  if (arguments.rest().size() > 1) {
    if (arguments.Has("set")) return BadInput("give files or --set, not both");
    ASSIGN_OR_RETURN(proto::Source source, SourceFromArguments(arguments, data.train()));
    return ChosenData{arguments.rest()[1] + (arguments.rest().size() > 2 ? " and more" : ""), std::move(source)};
  }
  RETURN_IF_ERROR(CheckNoSourceFlags(arguments));
  const std::string set = arguments.Text("set").value_or(data.has_test() ? "test" : "validation");
  if (set != "train" && set != "validation" && set != "test") return BadInput("--set takes train, validation or test");
  if (set == "test" ? !data.has_test() : set == "validation" && !HasValidation(data)) {
    return BadInput("the job has no ", set, " data; give files, or --set=train");
  }
  ChosenData chosen = {absl::StrCat("data.", set), data.train(), data.max_bad_records()};
  if (set == "test") {
    chosen.source = data.test();
  } else if (data.has_validation_split()) {
    chosen.held_out = set == "validation";
  } else if (set == "validation") {
    chosen.source = data.validation();
  }
  RETURN_IF_ERROR(UseLocalCopies(chosen.source));
  return chosen;
}

// Shows `visit` each good example with its number, and returns how many there are.
absl::StatusOr<int64_t> ReadExamples(const ChosenData& chosen, const proto::Data& data, Preprocessor& preprocessor,
                                     BadRecords& bad_records,
                                     absl::FunctionRef<absl::Status(int64_t, const Example&)> visit) {
  ASSIGN_OR_RETURN(ExampleReader reader, ExampleReader::Open(chosen.source, data, preprocessor));
  int64_t count = 0;
  RETURN_IF_ERROR(reader.ForEach([&](const Example& example) {
    return example.problem.ok() ? visit(count++, example) : bad_records.Add(example.problem);
  }));
  if (count == 0) return BadInput(reader.Name(), " has no examples");
  return count;
}

// Which rows a split holds out follows from their number, so this costs a pass.
absl::StatusOr<Split> SplitOf(const ChosenData& chosen, const TrainedModel& model, int64_t allowed) {
  ASSIGN_OR_RETURN(Preprocessor preprocessor, model.PreprocessorFor(chosen.source));
  BadRecords bad_records(allowed, "--max_bad_records", /*quiet=*/true);
  ASSIGN_OR_RETURN(const int64_t count, ReadExamples(chosen, model.job().data(), preprocessor, bad_records,
                                                     [](int64_t, const Example&) { return absl::OkStatus(); }));
  return Split::Of(model.job().data(), count);
}

absl::Status Report(const Arguments& arguments, const TrainedModel& model, const std::string& name,
                    int64_t bad_records) {
  Json metrics = Json::object();
  for (const auto& [metric, value] : MetricsOf(model.job().model(), model.score())) {
    if (!std::isfinite(value))
      return Failure("the ", metric, " on ", name, " is not finite; its inputs may be far too large");
    metrics[metric] = value;
  }
  const auto examples = static_cast<int64_t>(model.score().examples());
  if (arguments.Has("json")) {
    Say(JsonText({{"checkpoint", model.checkpoint_folder().string()},
                  {"step", model.step()},
                  {"examples", examples},
                  {"bad_records", bad_records},
                  {"metrics", metrics}}));
  } else {
    Say(absl::StrCat("step ", model.step(), " on ", Count(examples, "example"), " of ", name,
                     bad_records > 0 ? ", without " + Count(bad_records, "bad record") : "", "\n",
                     MetricsText(metrics)));
  }
  return absl::OkStatus();
}

absl::Status Evaluate(const Words& words) {
  ASSIGN_OR_RETURN(const Arguments arguments, Arguments::Parse(words, WithSourceFlags({"set", "labels"}), {"json"}));
  if (arguments.rest().empty()) return BadInput("evaluate takes a job folder; see halyard evaluate --help");
  ASSIGN_OR_RETURN(const std::unique_ptr<TrainedModel> model, TrainedModel::Open(arguments, Pass::kEvaluation));
  const proto::Job& job = model->job();
  ASSIGN_OR_RETURN(const ChosenData chosen, ChooseData(arguments, job.data()));
  ASSIGN_OR_RETURN(const int64_t allowed, MaxBadRecords(arguments, chosen.max_bad_records));
  std::optional<Split> split;
  if (chosen.held_out) {
    ASSIGN_OR_RETURN(split, SplitOf(chosen, *model, allowed));
  }

  ASSIGN_OR_RETURN(Preprocessor preprocessor, model->PreprocessorFor(chosen.source));
  const auto run_batch = [&] {
    RETURN_IF_ERROR(
        CheckLabels(preprocessor.label_range(), job.data().label(), job.model().loss(), model->model().outputs));
    return model->Run().status();
  };
  const auto score = [&](int64_t number, const Example& example) {
    if (!split || split->IsHeldOut(number) == *chosen.held_out) model->Add(example.features, example.labels);
    return model->full() ? run_batch() : absl::OkStatus();
  };
  BadRecords bad_records(allowed, "--max_bad_records");
  RETURN_IF_ERROR(ReadExamples(chosen, job.data(), preprocessor, bad_records, score).status());
  RETURN_IF_ERROR(run_batch());
  for (const std::string& note : preprocessor.Notes()) Warn("note: " + note);
  return Report(arguments, *model, chosen.name, bad_records.count());
}

}  // namespace

int EvaluateCommand(const Words& words) {
  return AsksForHelp(words) ? Help(absl::StrCat(kHelp, kSourceFlagsHelp, kExample)) : Conclude(Evaluate(words));
}

}  // namespace halyard
