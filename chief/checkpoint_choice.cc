#include "chief/checkpoint_choice.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/json.h"
#include "base/remote_name.h"
#include "storage/checkpoint_store.h"
#include "storage/remote/local_copy.h"

namespace halyard {
namespace {

absl::StatusOr<int64_t> ChooseStep(const Path& job_folder, const std::optional<std::string>& choice) {
  const CheckpointStore store(job_folder);
  const std::vector<int64_t> steps = store.Steps();
  if (steps.empty()) return BadInput(job_folder.string(), " holds no checkpoint");
  int64_t step = steps.back();
  if (!choice) {
    const Json result = ReadJsonFile(job_folder / "result.json").value_or(Json());
    if (result.contains("checkpoint_step") && result["checkpoint_step"].is_number_integer())
      step = result["checkpoint_step"];
  } else if (*choice == "best") {
    const std::optional<CheckpointStore::Best> best = store.FindBest();
    if (!best) return BadInput("no checkpoint in ", job_folder.string(), " was evaluated, so none is the best");
    return best->step;
  } else if (*choice != "last" && !absl::SimpleAtoi(*choice, &step)) {
    return BadInput("--checkpoint takes best, last or a step");
  }
  if (std::ranges::contains(steps, step)) return step;
  return BadInput(job_folder.string(), " has no checkpoint of step ", step, "; it has ", absl::StrJoin(steps, ", "));
}

}  // namespace

bool IsCheckpoint(const Path& path) {
  if (IsRemote(path.native())) return path.parent_path().filename() == "checkpoints";
  return Exists(path / "manifest.json") || Exists(path / "state.sst");
}

absl::StatusOr<Path> JobFolderOf(const Path& name) {
  ASSIGN_OR_RETURN(const Path path, LocalJobFolder(name, FolderPart::kModel));
  if (!Exists(path)) return BadInput(path.string(), " does not exist");
  Path folder = Exists(path / "best/checkpoints") ? path / "best" : path;
  if (!CheckpointStore(folder).Steps().empty()) return folder;
  if (IsCheckpoint(folder) && folder.parent_path().filename() != "checkpoints") {
    return BadInput(folder.string(), " is a checkpoint without its job folder");
  }
  if (IsCheckpoint(folder) || folder.filename() == "checkpoints") return JobFolderOf(folder.parent_path());
  return BadInput(name.string(), " holds no checkpoint",
                  Exists(folder / "trials") ? " of a winner yet; name one of its trials/" : "");
}

absl::StatusOr<Checkpoint> OpenChosenCheckpoint(const Path& name, const std::optional<std::string>& choice) {
  ASSIGN_OR_RETURN(const Path path, LocalJobFolder(name, FolderPart::kModel));
  if (IsCheckpoint(path)) return Checkpoint::Open(path);
  ASSIGN_OR_RETURN(const Path job_folder, JobFolderOf(name));
  while (true) {
    ASSIGN_OR_RETURN(const int64_t step, ChooseStep(job_folder, choice));
    const Path folder = CheckpointStore(job_folder).FolderOf(step);
    absl::StatusOr<Checkpoint> checkpoint = Checkpoint::Open(folder);
    // Unless a running job has just replaced it with a newer one.
    if (checkpoint.ok() || std::filesystem::is_symlink(folder) || Exists(folder)) return checkpoint;
  }
}

absl::StatusOr<std::vector<Path>> CheckpointsOf(const Path& name, const std::optional<std::string>& choice) {
  ASSIGN_OR_RETURN(const Path path, LocalJobFolder(name, FolderPart::kModel));
  if (IsCheckpoint(path)) return std::vector{path};
  ASSIGN_OR_RETURN(const Path job_folder, JobFolderOf(name));
  const CheckpointStore store(job_folder);
  if (choice) {
    ASSIGN_OR_RETURN(const int64_t step, ChooseStep(job_folder, choice));
    return std::vector{store.FolderOf(step)};
  }
  std::vector<Path> folders;
  for (const int64_t step : store.Steps()) folders.push_back(store.FolderOf(step));
  return folders;
}

}  // namespace halyard
