#include "chief/mlflow/job_runs.h"

#include "base/environment.h"
#include "base/hash.h"
#include "chief/mlflow/artifacts.h"
#include "chief/report/result_file.h"
#include "chief/report/settings.h"
#include "chief/watch/live_job.h"
#include "job/job.h"
#include "job/json_path.h"

namespace halyard {
namespace {

MlflowRun::Ending EndingOf(const Json& result) {
  const std::string status = TextIn(result, "status");
  const bool was_stopped = status == "interrupted" || TextIn(result, "error") == LiveJob::kStopped;
  MlflowRun::Ending ending = {.status = status == "done" ? "FINISHED"
                                        : was_stopped    ? "KILLED"
                                                         : "FAILED",
                              .stamp = Hex(StableHash(JsonText(result)))};
  if (result.contains("error")) ending.tags["halyard.error"] = result["error"];
  return ending;
}

std::map<std::string, Json> EntriesOf(const Json& object, const std::string& prefix = "") {
  std::map<std::string, Json> entries;
  for (const auto& [name, value] : object.items()) entries[prefix + name] = value;
  return entries;
}

}  // namespace

JobRuns::JobRuns(MlflowClient& client, Path folder, std::string name)
    : client_(client), folder_(std::move(folder)), name_(std::move(name)), study_log_(folder_ / "study.jsonl") {}

std::string JobRuns::Url() const {
  if (experiment_.empty() || run_->id().empty()) return "";
  return absl::StrCat(client_.uri(), "/#/experiments/", experiment_, "/runs/", run_->id());
}

absl::Status JobRuns::FindExperiment() {
  experiment_ = EnvironmentVariable("MLFLOW_EXPERIMENT_ID");
  if (!experiment_.empty()) return absl::OkStatus();
  const std::string chosen = EnvironmentVariable("MLFLOW_EXPERIMENT_NAME");
  constexpr size_t kLongestName = 250;
  const std::string name = !chosen.empty() ? chosen : job_.name().substr(0, kLongestName);
  absl::StatusOr<Json> found = client_.Get("experiments/get-by-name", "experiment_name", name);
  if (absl::IsNotFound(found.status())) {
    // Another job may create it at the same moment.
    const absl::Status created = client_.Post("experiments/create", {{"name", name}}).status();
    if (!absl::IsAlreadyExists(created)) RETURN_IF_ERROR(created);
    found = client_.Get("experiments/get-by-name", "experiment_name", name);
  }
  RETURN_IF_ERROR(found.status());
  experiment_ = TextIn(EntryIn(*found, "experiment"), "experiment_id");
  return experiment_.empty() ? Lost("its answer is not that of an MLflow server") : absl::OkStatus();
}

MlflowRun::Ending JobRuns::EndingOfJob() const {
  const Json result = ReadResultHead(folder_);
  MlflowRun::Ending ending = EndingOf(result);
  for (const auto& [name, value] : EntriesOf(EntryIn(result, "metrics"))) {
    if (job_.has_tune() || name.starts_with("test_")) ending.metrics[name] = value;
  }
  for (const char* name : {"seconds", "examples_per_second"}) ending.metrics[name] = EntryIn(result, name);
  if (result.contains("bottleneck")) ending.tags["halyard.bottleneck"] = result["bottleneck"];
  if (const Json& best = EntryIn(result, "best"); best.is_object()) {
    ending.tags["halyard.best_trial"] = EntryIn(best, "id");
    ending.tags.merge(EntriesOf(EntryIn(best, "parameters"), "best."));
  }
  ending.upload = [this, done = ending.status == "FINISHED"](const std::string& path) {
    return UploadArtifacts(client_, path, folder_, job_, done);
  };
  return ending;
}

absl::Status JobRuns::Sync(bool over) {
  if (!run_) {
    if (!Exists(folder_ / "job.json")) return absl::OkStatus();
    ASSIGN_OR_RETURN(job_, LoadJob(folder_ / "job.json"));
    run_.emplace(client_, MlflowRun::Subject{.folder = folder_,
                                             .name = Path(name_).filename(),
                                             .parameters = Flatten(PublicJob(job_)),
                                             .tags = {{"mlflow.source.name", "halyard"}, {"halyard.folder", name_}},
                                             .is_command = job_.has_command()});
  }
  const MlflowRun::Ending ending = over ? EndingOfJob() : MlflowRun::Ending();
  if (run_->HasEnded(ending)) return absl::OkStatus();
  if (experiment_.empty()) RETURN_IF_ERROR(FindExperiment());
  run_->set_experiment(experiment_);
  absl::Status status = run_->Sync({});
  if (status.ok() && job_.has_tune()) status = SyncTrials(over);
  // A server that has lost its runs has lost the experiment too.
  if (absl::IsNotFound(status)) experiment_.clear();
  return status.ok() && over ? run_->Sync(ending) : status;
}

void JobRuns::ReadStudyLog() {
  constexpr size_t kLinesAtOnce = 1000;
  for (std::vector<LogTail::Record> records; !(records = study_log_.Next(kLinesAtOnce)).empty();) {
    for (const auto& [line, record] : records) {
      const int id = NumberIn(record, "trial", -1);
      if (id < 0 || record.contains("repeat")) continue;
      Trial& trial = trials_[id];
      if (record.contains("parameters")) trial.parameters = record["parameters"];
      // Its earlier result stands if its checkpoint is gone.
      trial.result =
          TextIn(record, "event") == "checkpoint_gone" ? Json{{"status", "done"}} : EntryIn(record, "result");
    }
  }
}

absl::Status JobRuns::SyncTrials(bool over) {
  if (std::exchange(parent_, run_->id()) != run_->id()) {
    study_log_ = LogTail(folder_ / "study.jsonl");
    trials_.clear();
  }
  ReadStudyLog();
  for (auto entry = trials_.begin(); entry != trials_.end();) {
    auto& [id, trial] = *entry;
    const Path folder = folder_ / "trials" / absl::StrCat(id);
    // Until it starts, the folder is not a job's.
    if (trial.result.is_null() && !Exists(folder / "job.json")) {
      ++entry;
      continue;
    }
    RETURN_IF_ERROR(MakeFolders(folder));
    if (!trial.run) {
      trial.run.emplace(client_, MlflowRun::Subject{.folder = folder,
                                                    .name = absl::StrCat("trial ", id),
                                                    .experiment = experiment_,
                                                    .parent = parent_,
                                                    .parameters = EntriesOf(trial.parameters),
                                                    .tags = {{"halyard.trial", id}},
                                                    .is_command = job_.has_command()});
    }
    RETURN_IF_ERROR(trial.run->Sync(!trial.result.is_null() ? EndingOf(trial.result)
                                    : over                  ? EndingOf({{"status", "interrupted"}})
                                                            : MlflowRun::Ending()));
    entry = trial.result.is_null() ? std::next(entry) : trials_.erase(entry);
  }
  return absl::OkStatus();
}

}  // namespace halyard
