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
  // A file that the program appends to, and how much of it has been returned.
  struct Output {
    Descriptor file;
    int64_t returned = 0;

    // Whether that was all so far.
    bool TakeNew(std::string& bytes);
  };

  absl::Status Prepare(proto::ProgramReply& reply);
  absl::Status Start(const proto::Program& program);
  Path CheckpointFolder() const { return scratch_->path() / "checkpoint"; }

  std::unique_ptr<KeptFolder> scratch_;
  // Holds the port until the program starts.
  Descriptor port_;
  Output output_;
  Output errors_;
  bool has_backlog_ = false;
  std::unique_ptr<KeptProcess> process_;
  std::optional<FolderReader> reader_;
};

}  // namespace halyard
