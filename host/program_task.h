#pragma once

#include "host/kept_process.h"
#include "proto/control.pb.h"
#include "rpc/folder_transfer.h"

namespace halyard {

// One process of the user's own program, with its scratch folder. Both end with this. One thread uses it.
class ProgramTask {
 public:
  absl::Status Execute(const proto::ProgramCommand& command, proto::ProgramReply& reply);

 private:
  absl::Status Prepare(proto::ProgramReply& reply);
  absl::Status Start(const proto::Program& program);
  void Poll(proto::ProgramReply& reply);
  Path CheckpointFolder() const { return scratch_->path() / "checkpoint"; }

  std::unique_ptr<KeptFolder> scratch_;
  // Holds the port until the program starts.
  Descriptor port_;
  // Pipes, since a file would lose its content whenever the program opened /dev/stdout or /dev/stderr.
  Descriptor output_;
  Descriptor errors_;
  std::unique_ptr<KeptProcess> process_;
  std::optional<FolderReader> reader_;
};

}  // namespace halyard
