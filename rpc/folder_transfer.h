// Carries a folder from one host to another, in batches of bounded size.
#pragma once

#include <optional>
#include <vector>

#include "base/files.h"
#include "proto/control.pb.h"

namespace halyard {

class FolderReader {
 public:
  explicit FolderReader(Path folder) : folder_(std::move(folder)) {}

  // Empty at the end. Bad input for what cannot be carried: a link that leads outside, a socket or a device.
  absl::StatusOr<proto::FileParts> Next();

 private:
  absl::Status List();
  absl::Status ReadPart(int64_t room, proto::FilePart& part);

  const Path folder_;
  // What is left, last first. Links come after all else, so that nothing is written through one.
  std::optional<std::vector<Path>> left_;
  int64_t offset_ = 0;
};

// Refuses a part that would lead outside `folder`.
absl::Status WriteParts(const Path& folder, const proto::FileParts& parts, Durability durability);

}  // namespace halyard
