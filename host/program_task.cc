#include "host/program_task.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <map>
#include "base/clock.h"
#include "base/environment.h"

namespace halyard {
namespace {

constexpr double kPollSeconds = 0.1;
constexpr size_t kMostOutputAtOnce = 1 << 20;

// Returns the end to write to.
absl::StatusOr<Descriptor> OpenPipe(Descriptor& reading) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return SystemFailure("cannot start a program");
  reading = Descriptor(ends[0]);
  return Descriptor(ends[1]);
}

// Appends all that the pipe holds now.
void Drain(const Descriptor& pipe, std::string& bytes) {
  int held = 0;
  if (ioctl(pipe.get(), FIONREAD, &held) != 0 || held == 0) return;
  const size_t before = bytes.size();
  bytes.resize(before + held);
  bytes.resize(before + std::max<ssize_t>(0, read(pipe.get(), &bytes[before], held)));
}

}  // namespace

absl::Status ProgramTask::Prepare(proto::ProgramReply& reply) {
  ASSIGN_OR_RETURN(scratch_, KeptFolder::Create());
  RETURN_IF_ERROR(MakeFolders(CheckpointFolder()));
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
  ASSIGN_OR_RETURN(const Descriptor output, OpenPipe(output_));
  ASSIGN_OR_RETURN(const Descriptor errors, OpenPipe(errors_));
  port_ = Descriptor();
  ASSIGN_OR_RETURN(process_, KeptProcess::Start({{program.run().begin(), program.run().end()},
                                                 EnvironmentWith(std::move(variables)),
                                                 program.directory(),
                                                 *scratch_,
                                                 output,
                                                 errors}));
  return absl::OkStatus();
}

void ProgramTask::Poll(proto::ProgramReply& reply) {
  for (const Stopwatch polling;
       polling.Seconds() < kPollSeconds && reply.output().size() + reply.errors().size() < kMostOutputAtOnce;) {
    // The program's end closes them, and so ends this wait too.
    pollfd pipes[] = {{output_.get(), POLLIN}, {errors_.get(), POLLIN}};
    poll(pipes, std::size(pipes), 1 + 1000 * std::max(0.0, kPollSeconds - polling.Seconds()));
    // Before the pipes are read, so that its last words are in them.
    const std::optional<int> status = process_->Status();
    Drain(output_, *reply.mutable_output());
    Drain(errors_, *reply.mutable_errors());
    if (status) return reply.set_wait_status(*status);
  }
}

absl::Status ProgramTask::Execute(const proto::ProgramCommand& command, proto::ProgramReply& reply) {
  if (!scratch_) return command.prepare() ? Prepare(reply) : Failure("received a malformed command");
  if (!process_ && command.has_write())
    return WriteParts(CheckpointFolder(), command.write(), Durability::kProcessCrash);
  if (!process_ && !command.start().run().empty()) return Start(command.start());
  if (process_ && command.poll()) {
    Poll(reply);
    return absl::OkStatus();
  }
  if (!process_ || !command.read()) return Failure("received a malformed command");
  if (!reader_) reader_.emplace(CheckpointFolder());
  ASSIGN_OR_RETURN(*reply.mutable_files(), reader_->Next());
  return absl::OkStatus();
}

}  // namespace halyard
