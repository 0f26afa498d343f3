// Copies of remote files in the user's cache, for code that reads local ones. A process fetches each name once, and
// only what has changed since the last process did. A local name stands for itself. Thread-safe.
#pragma once

#include <google/protobuf/message.h>

#include "storage/remote/remote.h"

namespace halyard {

// Of a file, a folder or a glob. Bad input if nothing is there.
absl::StatusOr<Path> LocalCopy(const Path& name, const Remote::Check& check = absl::OkStatus);

// Does that for every file name in a message, such as a job's data.
absl::Status UseLocalCopies(google::protobuf::Message& message, const Remote::Check& check = absl::OkStatus);

enum class FolderPart {
  // All but the files of checkpoints.
  kRecords,
  // Those too, but of a study only the winner's.
  kModel,
};

// Of a job folder, or of a checkpoint in one. It is safe beside a running job.
absl::StatusOr<Path> LocalJobFolder(const Path& name, FolderPart part);

}  // namespace halyard
