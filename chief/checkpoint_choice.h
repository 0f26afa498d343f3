// Which checkpoint a user means by a path: one checkpoint, a job folder, or a study's folder, which stands for its
// winner. `choice` is "best", "last" or a step; without it, a folder means the checkpoint that its result reports. A
// remote one is fetched first.
#pragma once

#include <optional>
#include <vector>

#include "storage/checkpoint.h"

namespace halyard {

bool IsCheckpoint(const Path& path);

// The folder that holds the job.json of what `name` means.
absl::StatusOr<Path> JobFolderOf(const Path& name);

// Safe while the job runs. A path to one checkpoint ignores `choice`.
absl::StatusOr<Checkpoint> OpenChosenCheckpoint(const Path& name, const std::optional<std::string>& choice);

// All that `name` holds, oldest first, or only the one that `choice` picks.
absl::StatusOr<std::vector<Path>> CheckpointsOf(const Path& name, const std::optional<std::string>& choice);

}  // namespace halyard
