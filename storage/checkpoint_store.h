#pragma once

#include <optional>
#include <vector>

#include "storage/checkpoint.h"

namespace halyard {

bool IsBetter(const std::string& metric, double value, double than);

// The checkpoints of one job folder, by step. Only the folder's chief may call the methods that change it.
class CheckpointStore {
 public:
  explicit CheckpointStore(const Path& job_folder) : folder_(job_folder / "checkpoints") {}

  Path FolderOf(int64_t step) const;

  // Oldest first.
  std::vector<int64_t> Steps() const;

  struct Best {
    int64_t step;
    double value;
  };
  // By the metric that the manifests monitor; of equals, the earliest. Only those with a value at their own step count.
  std::optional<Best> FindBest() const;

  // The newest that verifies. A damaged one is reported and renamed to *.damaged. If all are damaged, that is
  // kDataLoss, and they stay in place.
  absl::StatusOr<std::optional<Checkpoint>> OpenNewestWhole() const;

  // Adds a checkpoint, and then prunes.
  absl::Status Save(const proto::Manifest& manifest, const StateReader& read, int keep, int64_t pinned_step = 0,
                    RowChanges changes = {}) const;

  // Deletes all but the newest `keep`, the best, the one that early stopping holds to be the best, and the pinned one.
  absl::Status Prune(int keep, int64_t pinned_step) const;

 private:
  Path folder_;
};

}  // namespace halyard
