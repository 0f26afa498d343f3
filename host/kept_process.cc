#include "host/kept_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/c_strings.h"
#include "base/hash.h"

// A fork of a process with threads may make only async-signal-safe calls, so all text is ready beforehand.
namespace halyard {
namespace {

constexpr int kLine = 3;
constexpr int kFoldersLine = 4;

// The ends of a connection that each side sees close.
absl::StatusOr<std::pair<Descriptor, Descriptor>> NewLine() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return SystemFailure("cannot start a process");
  return std::pair(Descriptor(ends[0]), Descriptor(ends[1]));
}

void Dismiss(pid_t keeper, const Descriptor& line) {
  shutdown(line.get(), SHUT_RDWR);
  TEMP_FAILURE_RETRY(waitpid(keeper, nullptr, 0));
}

[[noreturn]] void BecomeKeeperOfFolder(const char* folder, int line) {
  setsid();
  dup2(line, kLine);
  closefrom(kLine + 1);
  const int error = mkdir(folder, 0700) == 0 ? 0 : errno;
  send(kLine, &error, sizeof error, MSG_NOSIGNAL);
  if (error != 0) _exit(1);
  pollfd closed = {kLine, POLLIN};
  TEMP_FAILURE_RETRY(poll(&closed, 1, -1));
  execlp("rm", "rm", "-rf", "--", folder, nullptr);
  _exit(1);
}

[[noreturn]] void FailToStart(const std::string& what) {
  const char* cause = strerrordesc_np(errno);
  for (const char* text : {what.c_str(), cause, "\n"}) std::ignore = write(STDERR_FILENO, text, std::strlen(text));
  _exit(127);
}

struct Launch {
  std::vector<char*> words;
  std::vector<char*> environment;
  const char* directory;
  std::string cannot_enter;
  std::string cannot_start;
};

[[noreturn]] void BecomeProgram(Launch& launch) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  closefrom(kLine);
  for (const int ignored : {SIGINT, SIGTERM, SIGPIPE}) std::signal(ignored, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  if (chdir(launch.directory) != 0) FailToStart(launch.cannot_enter);
  // So that the program's own PATH is searched.
  environ = launch.environment.data();
  execvp(launch.words[0], launch.words.data());
  FailToStart(launch.cannot_start);
}

[[noreturn]] void BecomeKeeper(Launch& launch, int output, int errors, int line, int folders_line) {
  setsid();
  dup2(output, STDOUT_FILENO);
  dup2(errors, STDERR_FILENO);
  // Holding the folder's line keeps the folder until the program can no longer write to it.
  const int held = fcntl(folders_line, F_DUPFD, kFoldersLine + 1);
  dup2(line, kLine);
  dup2(held, kFoldersLine);
  closefrom(kFoldersLine + 1);
  close(STDIN_FILENO);
  open("/dev/null", O_RDONLY);
  sigset_t child_ended;
  sigset_t otherwise;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  sigprocmask(SIG_BLOCK, &child_ended, &otherwise);
  std::signal(SIGCHLD, [](int) {});
  const pid_t program = _Fork();
  if (program == 0) BecomeProgram(launch);
  if (program < 0) FailToStart(launch.cannot_start);
  setpgid(program, program);

  pollfd closed = {kLine, POLLIN};
  // It is not reaped before its group is killed, so that the group's number cannot be another's by then.
  siginfo_t ended = {};
  while (waitid(P_PID, program, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0 &&
         ppoll(&closed, 1, nullptr, &otherwise) <= 0) {
  }
  kill(-program, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(program, &status, 0));
  send(kLine, &status, sizeof status, MSG_NOSIGNAL);
  _exit(0);
}

}  // namespace

absl::StatusOr<std::unique_ptr<KeptFolder>> KeptFolder::Create() {
  std::error_code error;
  const Path parent = std::filesystem::temp_directory_path(error);
  if (error) return Failure("cannot use $TMPDIR: ", error.message());
  const Path path = std::filesystem::absolute(parent / ("halyard-" + UniqueId().substr(0, 16)));
  ASSIGN_OR_RETURN(auto line, NewLine());
  const pid_t keeper = _Fork();
  if (keeper < 0) return SystemFailure("cannot start a process");
  if (keeper == 0) BecomeKeeperOfFolder(path.c_str(), line.second.get());
  line.second = Descriptor();
  int cause = ECHILD;
  TEMP_FAILURE_RETRY(recv(line.first.get(), &cause, sizeof cause, 0));
  if (cause == 0) return std::make_unique<KeptFolder>(path, keeper, std::move(line.first));
  Dismiss(keeper, line.first);
  errno = cause;
  return SystemFailure("cannot create " + path.string());
}

KeptFolder::~KeptFolder() {
  Dismiss(keeper_, line_);
  // In case its keeper was killed.
  RemoveTree(path_).IgnoreError();
}

absl::StatusOr<std::unique_ptr<KeptProcess>> KeptProcess::Start(Spec spec) {
  Launch launch = {CStrings(spec.words), CStrings(spec.environment), spec.directory.c_str(),
                   "cannot enter " + spec.directory.string() + ": ", "cannot start " + spec.words[0] + ": "};
  ASSIGN_OR_RETURN(auto line, NewLine());
  const pid_t keeper = _Fork();
  if (keeper < 0) return SystemFailure("cannot start a program");
  if (keeper == 0)
    BecomeKeeper(launch, spec.output.get(), spec.errors.get(), line.second.get(), spec.scratch.line().get());
  return std::make_unique<KeptProcess>(keeper, std::move(line.first));
}

KeptProcess::~KeptProcess() { Dismiss(keeper_, line_); }

std::optional<int> KeptProcess::Status() {
  pollfd news = {line_.get(), POLLIN};
  if (!status_ && poll(&news, 1, /*timeout=*/0) > 0) {
    int status = 0;
    // Without its keeper, the program is killed.
    status_ = recv(line_.get(), &status, sizeof status, 0) == sizeof status ? status : SIGKILL;
  }
  return status_;
}

}  // namespace halyard
