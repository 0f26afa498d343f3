#include "base/process/subprocess.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/c_strings.h"
#include "base/clock.h"
#include "base/environment.h"

namespace halyard {
namespace {

using Kind = Invocation::Kind;

constexpr double kPollSeconds = 0.005;
constexpr int64_t kMostOutputBytes = int64_t{1} << 30;

// posix_spawn cannot ask for a signal at the parent's death, and fork would copy the page tables of a large process.
pid_t Spawn(const Invocation& invocation, char* const* words, char* const* environment, const int (&streams)[3],
            volatile int& error) {
  const pid_t parent = getpid();
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (child != 0) return child;
  if (invocation.kind == Kind::kOther) setpgid(0, 0);
  if (invocation.kind == Kind::kServant) {
    std::signal(SIGINT, SIG_IGN);
    std::signal(SIGTERM, SIG_IGN);
  }
  if (invocation.inherited >= 0) fcntl(invocation.inherited, F_SETFD, 0);
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(1);
  for (int i = 0; i < 3; ++i) {
    if (streams[i] >= 0) dup2(streams[i], i);
  }
  execvpe(invocation.kind == Kind::kSelf ? "/proc/self/exe" : words[0], words, environment);
  error = errno;
  _exit(127);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Subprocess>> Subprocess::Start(Invocation invocation, const Descriptor& input,
                                                              const Descriptor& output, const Descriptor& errors) {
  std::vector<std::string> environment = EnvironmentWith(std::move(invocation.settings), invocation.defaults);
  // An ignored SIGCHLD is inherited, and would make waitpid fail.
  std::signal(SIGCHLD, SIG_DFL);
  volatile int error = 0;
  const pid_t pid = Spawn(invocation, CStrings(invocation.words).data(), CStrings(environment).data(),
                          {input.get(), output.get(), errors.get()}, error);
  if (pid < 0) return SystemFailure("cannot start " + invocation.words[0]);
  auto process = std::make_unique<Subprocess>(pid, /*leads_group=*/invocation.kind == Kind::kOther);
  if (error == 0) return process;
  if (error == ENOENT) return absl::NotFoundError(absl::StrCat("there is no program ", invocation.words[0]));
  errno = error;
  return SystemFailure("cannot start " + invocation.words[0]);
}

Subprocess::~Subprocess() {
  Kill();
  Wait();
}

void Subprocess::Kill() const {
  if (!status_) kill(leads_group_ ? -pid_ : pid_, SIGKILL);
}

std::optional<int> Subprocess::Poll() {
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) == pid_) status_ = status;
  if (!status_) return std::nullopt;
  return WIFEXITED(*status_) ? WEXITSTATUS(*status_) : 128 + WTERMSIG(*status_);
}

int Subprocess::Wait() {
  if (!status_) TEMP_FAILURE_RETRY(waitpid(pid_, &status_.emplace(), 0));
  return *status_;
}

absl::StatusOr<Completed> RunToEnd(Invocation invocation, absl::string_view input,
                                   const std::function<absl::Status()>& check) {
  ASSIGN_OR_RETURN(const Descriptor in, MemoryFile(input));
  ASSIGN_OR_RETURN(const Descriptor out, MemoryFile(""));
  ASSIGN_OR_RETURN(const Descriptor errors, MemoryFile(""));
  ASSIGN_OR_RETURN(const std::unique_ptr<Subprocess> process,
                   Subprocess::Start(std::move(invocation), in, out, errors));
  for (; !process->Poll(); SleepSeconds(kPollSeconds)) RETURN_IF_ERROR(check());
  Completed completed = {*process->Poll()};
  ASSIGN_OR_RETURN(completed.output, ReadFile(PathOf(out), kMostOutputBytes));
  ASSIGN_OR_RETURN(completed.errors, ReadFile(PathOf(errors), kMostOutputBytes));
  return completed;
}

absl::StatusOr<Descriptor> MemoryFile(absl::string_view bytes) {
  Descriptor file(memfd_create("halyard", MFD_CLOEXEC));
  if (!file.valid() || fchmod(file.get(), 0600) != 0) return SystemFailure("cannot create a file in memory");
  RETURN_IF_ERROR(WriteAll(file, bytes, "a file in memory"));
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

Path PathOf(const Descriptor& file) { return absl::StrCat("/proc/self/fd/", file.get()); }

}  // namespace halyard
