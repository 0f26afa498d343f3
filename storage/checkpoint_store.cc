#include "storage/checkpoint_store.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "base/console.h"
#include "job/model_spec.h"

namespace halyard {

Path CheckpointStore::FolderOf(int64_t step) const { return folder_ / absl::StrFormat("step-%09d", step); }

std::vector<int64_t> CheckpointStore::Steps() const {
  std::vector<int64_t> steps;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, absent)) {
    const std::string name = entry.path().filename();
    int64_t step = 0;
    if (absl::SimpleAtoi(absl::StripPrefix(name, "step-"), &step) && FolderOf(step) == entry.path()) {
      steps.push_back(step);
    }
  }
  std::ranges::sort(steps);
  return steps;
}

std::optional<CheckpointStore::Best> CheckpointStore::FindBest() const {
  std::optional<Best> best;
  for (const int64_t step : Steps()) {
    const absl::StatusOr<Checkpoint> checkpoint = Checkpoint::Open(FolderOf(step));
    if (!checkpoint.ok()) continue;
    const proto::Manifest& manifest = checkpoint->manifest();
    if (!manifest.metrics().contains(manifest.monitor())) continue;
    const double value = manifest.metrics().at(manifest.monitor());
    if (!best || IsBetter(manifest.monitor(), value, best->value)) best = {step, value};
  }
  return best;
}

bool IsBetter(const std::string& metric, double value, double than) {
  return IsMaximized(metric) ? value > than : value < than;
}

absl::StatusOr<std::optional<Checkpoint>> CheckpointStore::OpenNewestWhole() const {
  std::vector<std::pair<Path, absl::Status>> damaged;
  for (std::vector<int64_t> steps = Steps(); !steps.empty(); steps.pop_back()) {
    absl::StatusOr<Checkpoint> checkpoint = Checkpoint::Open(FolderOf(steps.back()));
    absl::Status whole = checkpoint.ok() ? checkpoint->Verify() : checkpoint.status();
    if (absl::IsInvalidArgument(whole)) return whole;
    if (!whole.ok()) {
      damaged.emplace_back(FolderOf(steps.back()), whole);
      continue;
    }
    for (const auto& [folder, cause] : damaged) {
      Warn(absl::StrCat("warning: ", cause.message(), "; going back to the checkpoint of step ", steps.back()));
      RETURN_IF_ERROR(RemoveTree(folder.string() + ".damaged"));
      RETURN_IF_ERROR(RenameDurably(folder, folder.string() + ".damaged"));
    }
    return std::optional(*std::move(checkpoint));
  }
  if (damaged.empty()) return std::optional<Checkpoint>();
  return absl::DataLossError(absl::StrCat(damaged[0].second.message(), ", and no earlier checkpoint is whole; remove ",
                                          folder_.string(), " to start again"));
}

absl::Status CheckpointStore::Save(const proto::Manifest& manifest, const StateReader& read, int keep,
                                   int64_t pinned_step, RowChanges changes) const {
  RETURN_IF_ERROR(MakeFolders(folder_));
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, ignored)) {
    if (entry.path().extension() == ".partial") RETURN_IF_ERROR(RemoveTree(entry.path()));
  }
  absl::Status written = WriteCheckpoint(FolderOf(manifest.progress().step()), manifest, read, std::move(changes));
  if (absl::IsInternal(written)) {
    return Failure("cannot save the checkpoint of step ", manifest.progress().step(), ": ", written.message(),
                   "; earlier checkpoints are whole, and the same command resumes from the newest");
  }
  RETURN_IF_ERROR(written);
  return Prune(keep, pinned_step);
}

absl::Status CheckpointStore::Prune(int keep, int64_t pinned_step) const {
  const std::vector<int64_t> steps = Steps();
  if (steps.size() <= keep) return absl::OkStatus();
  const std::optional<Best> best = FindBest();
  ASSIGN_OR_RETURN(const Checkpoint newest, Checkpoint::Open(FolderOf(steps.back())));
  for (const int64_t step : std::span(steps).first(steps.size() - keep)) {
    if ((best && step == best->step) || step == pinned_step ||
        step == newest.manifest().progress().early_stopping().best_step())
      continue;
    // Renamed first, so that a crash leaves no half of a checkpoint under a checkpoint's name.
    const Path doomed = FolderOf(step).string() + ".partial";
    RETURN_IF_ERROR(RenameDurably(FolderOf(step), doomed));
    RETURN_IF_ERROR(RemoveTree(doomed));
  }
  return absl::OkStatus();
}

}  // namespace halyard
