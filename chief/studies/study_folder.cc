#include "chief/studies/study_folder.h"

#include "chief/commands/command_run.h"
#include "job/job.h"
#include "job/proto_json.h"
#include "storage/checkpoint_store.h"
#include "storage/remote/local_copy.h"

namespace halyard {
namespace {

namespace fs = std::filesystem;

constexpr char kLogFile[] = "study.jsonl";

// Checkpoints never change, so a copy may share their files.
absl::Status LinkOrCopy(const Path& from, const Path& to) {
  RETURN_IF_ERROR(MakeFolders(to.parent_path()));
  std::error_code error;
  for (const fs::copy_options how : {fs::copy_options::create_hard_links, fs::copy_options::none}) {
    RETURN_IF_ERROR(RemoveTree(to));
    fs::copy(from, to, how | fs::copy_options::recursive | fs::copy_options::copy_symlinks, error);
    if (!error) break;
  }
  if (error) return Failure("cannot copy ", from.string(), ": ", error.message());
  for (const auto& entry : fs::recursive_directory_iterator(to, error)) {
    if (!entry.is_symlink()) RETURN_IF_ERROR(SyncPath(entry.path()));
  }
  return SyncPath(to);
}

}  // namespace

StudyFolder::StudyFolder(Path path, proto::Job job, StudyLog log)
    : path_(std::move(path)), job_(std::move(job)), log_(std::move(log)) {
  for (const Trial& trial : tuner().trials()) {
    if (trial.has_checkpoint && !Exists(CheckpointOf(trial))) log_.tuner().ForgetCheckpoint(trial.id);
  }
}

absl::StatusOr<StudyFolder> StudyFolder::Open(const Path& path, const proto::Job& job, Tuner tuner) {
  ASSIGN_OR_RETURN(StudyLog log, StudyLog::Open(path / kLogFile, std::move(tuner)));
  return StudyFolder(path, job, std::move(log));
}

absl::StatusOr<StudyFolder> StudyFolder::Read(const Path& name) {
  ASSIGN_OR_RETURN(const Path path, LocalJobFolder(name, FolderPart::kRecords));
  if (!Exists(path / kLogFile))
    return BadInput(name.string(), Exists(path) ? " is not a study's folder" : " does not exist");
  ASSIGN_OR_RETURN(proto::Job job, LoadJob(path / "job.json"));
  ASSIGN_OR_RETURN(Tuner tuner, Tuner::Create(job));
  ASSIGN_OR_RETURN(StudyLog log, StudyLog::Read(path / kLogFile, std::move(tuner)));
  return StudyFolder(path, std::move(job), std::move(log));
}

Path StudyFolder::FolderOf(const Assignment& assignment) const {
  const Path own = path_ / "trials" / absl::StrCat(assignment.trial);
  return assignment.repeat == 0 ? own : own / "repeats" / absl::StrCat(assignment.repeat);
}

Path StudyFolder::EventsFolderOf(const Assignment& assignment) const {
  return path_ / "tensorboard" /
         absl::StrCat("trial-", assignment.trial,
                      assignment.repeat == 0 ? "" : absl::StrCat("-repeat-", assignment.repeat));
}

Path StudyFolder::CheckpointOf(const Trial& trial) const {
  const Path folder = FolderOf({trial.id});
  return job_.has_command() ? ProgramCheckpoint(folder, trial.reached())
                            : CheckpointStore(folder).FolderOf(log_.FiguresOf(trial.id).checkpoint_step);
}

int64_t StudyFolder::CheckpointBytes(int trial) const {
  int64_t bytes = 0;
  std::error_code absent;
  for (const auto& entry : fs::recursive_directory_iterator(FolderOf({trial}) / "checkpoints", absent)) {
    if (!entry.is_symlink() && entry.is_regular_file()) bytes += entry.file_size(absent);
  }
  return bytes;
}

absl::StatusOr<int64_t> StudyFolder::Trim(const Trial& trial) const {
  const Path folder = FolderOf({trial.id});
  if (job_.has_command()) {
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(folder / "checkpoints", absent)) {
      if (entry.path() != CheckpointOf(trial)) RETURN_IF_ERROR(RemoveTree(entry.path()));
    }
  } else {
    RETURN_IF_ERROR(CheckpointStore(folder).Prune(1, log_.FiguresOf(trial.id).checkpoint_step));
  }
  return CheckpointBytes(trial.id);
}

absl::Status StudyFolder::DeleteCheckpoints(const Assignment& assignment) const {
  // Renamed first, so that a crash leaves no half of a checkpoint under a checkpoint's name.
  const Path folder = FolderOf(assignment) / "checkpoints";
  const Path doomed = folder.string() + ".partial";
  RETURN_IF_ERROR(RemoveTree(doomed));
  std::error_code absent;
  fs::rename(folder, doomed, absent);
  return RemoveTree(doomed);
}

absl::StatusOr<proto::Job> StudyFolder::JobOf(const Assignment& assignment) const {
  ASSIGN_OR_RETURN(proto::Job job, TrialJob(job_, tuner().ParametersOf(tuner().trials()[assignment.trial])));
  // A choice of whole topologies leaves out what the study has settled for all trials.
  proto::Topology topology = job_.topology();
  topology.MergeFrom(job.topology());
  *job.mutable_topology() = topology;
  if (!job.has_command() && topology.gpus_per_worker() == 0 && !topology.has_threads_per_replica())
    job.mutable_topology()->set_threads_per_replica(1);
  if (assignment.repeat > 0)
    job.mutable_training()->set_seed(static_cast<uint64_t>(job.training().seed()) + assignment.repeat);
  return job;
}

absl::Status StudyFolder::PublishBest(const Trial& winner, const Json& result) const {
  const Path from = FolderOf({winner.id});
  const Path partial = path_ / "best.partial";
  RETURN_IF_ERROR(RemoveTree(partial));
  RETURN_IF_ERROR(LinkOrCopy(CheckpointOf(winner), partial / "checkpoints" / CheckpointOf(winner).filename()));
  for (const char* name : {"folder.json", "metrics.jsonl"}) RETURN_IF_ERROR(CopyTree(from / name, partial / name));
  // It may have been on its way to another rung.
  const auto within_result = [&](const Json& record) {
    return job_.has_command() ? record.value("budget", Json()) <= winner.reached()
                              : record.value("step", Json()) <= log_.FiguresOf(winner.id).steps;
  };
  RETURN_IF_ERROR(JsonLines::Open(partial / "metrics.jsonl", within_result).status());
  ASSIGN_OR_RETURN(proto::Job job, JobOf({winner.id}));
  job.set_name(job.name() + "_best");
  if (job.optimizer().schedule().has_cosine()) {
    // Its length was fixed as the trial started, and the study's budget may have grown since.
    ASSIGN_OR_RETURN(const proto::Job as_run, LoadJob(from / "job.json"));
    *job.mutable_optimizer()->mutable_schedule() = as_run.optimizer().schedule();
  }
  // A share of a card was for the study's sake.
  if (const double gpus = job.topology().gpus_per_worker(); gpus > 0 && gpus < 1) {
    job.mutable_topology()->set_gpus_per_worker(1.0 / job.topology().workers());
  }
  RETURN_IF_ERROR(WriteJsonFile(partial / "job.json", ToJson(job)));
  RETURN_IF_ERROR(WriteJsonFile(partial / "result.json", result));
  RETURN_IF_ERROR(RemoveTree(path_ / "best"));
  return RenameDurably(partial, path_ / "best");
}

Json StudyFolder::Describe(const Trial& trial, int rank, const char* unfinished) const {
  const std::optional<double> objective = trial.error ? std::nullopt : tuner().ObjectiveOf(trial);
  Json entry = {{"id", trial.id},
                {"status", trial.error == LiveJob::kStopped ? "stopped"
                           : trial.error                    ? "failed"
                           : trial.running                  ? unfinished
                                                            : "done"}};
  if (trial.error) entry["error"] = *trial.error;
  entry.update({{"parameters", tuner().ParametersOf(trial)},
                {"epochs", log_.FiguresOf(trial.id).epochs},
                {"objective", objective ? Json(*objective) : Json()},
                {"rank", rank}});
  if (const std::optional<double> mean = tuner().MeanOfRepeats(trial))
    entry["mean_on_new_seeds"] = std::isnan(*mean) ? Json() : Json(*mean);
  return entry;
}

Json StudyFolder::DescribeFully(const Trial& trial, int rank, const char* unfinished) const {
  Json entry = Describe(trial, rank, unfinished);
  entry["seconds"] = log_.FiguresOf(trial.id).seconds;
  entry["rungs"] = Json::array();
  for (const Result& result : trial.results) {
    entry["rungs"].push_back(
        {{"budget", NumberJson(result.budget)}, {"objective", tuner().ObjectiveOfCost(result.cost)}});
  }
  return entry;
}

const char* StudyFolder::UnfinishedStatus() const { return Exists(path_ / "result.json") ? "interrupted" : "running"; }

}  // namespace halyard
