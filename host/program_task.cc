#include "host/program_task.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <unistd.h>

#include <map>
#include "base/environment.h"

namespace halyard {
namespace {

constexpr double kPollSeconds = 0.1;
constexpr size_t kMostOutputAtOnce = 1 << 20;

}  // namespace

bool ProgramTask::Output::TakeNew(std::string& bytes) {
  bytes.resize(std::clamp<int64_t>(lseek(file.get(), 0, SEEK_END) - returned, 0, kMostOutputAtOnce));
  bytes.resize(std::max<ssize_t>(0, pread(file.get(), bytes.data(), bytes.size(), returned)));
  // So that a talkative program does not fill this host's disk.
  fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, returned, bytes.size());
  returned += bytes.size();
  return bytes.size() < kMostOutputAtOnce;
}

absl::Status ProgramTask::Prepare(proto::ProgramReply& reply) {
  ASSIGN_OR_RETURN(scratch_, KeptFolder::Create());
  RETURN_IF_ERROR(MakeFolders(CheckpointFolder()));
  ASSIGN_OR_RETURN(output_.file, OpenFile(scratch_->path() / "output", O_RDWR | O_CREAT | O_APPEND));
  ASSIGN_OR_RETURN(errors_.file, OpenFile(scratch_->path() / "errors", O_RDWR | O_CREAT | O_APPEND));
  port_ = Descriptor(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = {.sin_family = AF_INET};
  socklen_t size = sizeof address;
  auto* any = reinterpret_cast<sockaddr*>(&address);
  if (bind(port_.get(), any, size) != 0 || getsockname(port_.get(), any, &size) != 0)
    return SystemFailure("cannot find a free port");
  reply.set_port(ntohs(address.sin_port));
  return absl::OkStatus();
}

absl::Status ProgramTask::Start(const proto::Program& program) {
  std::map<std::string, std::string> variables(program.environment().begin(), program.environment().end());
  variables["HALYARD_CHECKPOINT_DIR"] = CheckpointFolder();
  variables["PWD"] = program.directory();
  port_ = Descriptor();
  ASSIGN_OR_RETURN(process_, KeptProcess::Start({{program.run().begin(), program.run().end()},
                                                 EnvironmentWith(std::move(variables)),
                                                 program.directory(),
                                                 *scratch_,
                                                 output_.file,
                                                 errors_.file}));
  return absl::OkStatus();
}

absl::Status ProgramTask::Execute(const proto::ProgramCommand& command, proto::ProgramReply& reply) {
  if (!scratch_) return command.prepare() ? Prepare(reply) : Failure("received a malformed command");
  if (!process_ && command.has_write())
    return WriteParts(CheckpointFolder(), command.write(), Durability::kProcessCrash);
  if (!process_ && !command.start().run().empty()) return Start(command.start());
  if (process_ && command.poll()) {
    const std::optional<int> status = process_->Wait(has_backlog_ ? 0 : kPollSeconds);
    has_backlog_ = !output_.TakeNew(*reply.mutable_output());
    has_backlog_ |= !errors_.TakeNew(*reply.mutable_errors());
    if (status && !has_backlog_) reply.set_wait_status(*status);
    return absl::OkStatus();
  }
  if (!process_ || !command.read()) return Failure("received a malformed command");
  if (!reader_) reader_.emplace(CheckpointFolder());
  ASSIGN_OR_RETURN(*reply.mutable_files(), reader_->Next());
  return absl::OkStatus();
}

}  // namespace halyard
