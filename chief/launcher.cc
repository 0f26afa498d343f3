#include "chief/launcher.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "absl/strings/match.h"
#include "base/c_strings.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

constexpr double kPollSeconds = 0.01;
constexpr double kExitSeconds = 0.5;
constexpr int kMostFailuresBeforeJoining = 5;

std::vector<std::string> ChildEnvironment(const proto::Cluster& cluster) {
  std::vector<std::string> entries = {"TF_CONFIG=" + JsonText(ToJson(cluster))};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!absl::StartsWith(*entry, "TF_CONFIG=")) entries.emplace_back(*entry);
  }
  // By default a replica's OpenMP threads spin for milliseconds after a loop, on the cores that the update needs.
  if (std::getenv("GOMP_SPINCOUNT") == nullptr) entries.emplace_back("GOMP_SPINCOUNT=3000");
  return entries;
}

}  // namespace

Launcher::Launcher(proto::Cluster cluster, std::vector<std::string> flags, Roster& roster)
    : cluster_(std::move(cluster)), flags_(std::move(flags)), roster_(roster) {
  // An ignored SIGCHLD is inherited, and would make waitpid fail.
  std::signal(SIGCHLD, SIG_DFL);
  for (const Member& member : HostsOf(cluster_)) children_[member];
  supervisor_ = std::jthread([this](const std::stop_token& stop) { Supervise(stop); });
}

Launcher::~Launcher() { StopRestarting(); }

void Launcher::StopRestarting() {
  const std::lock_guard lock(mutex_);
  restarting_ = false;
}

void Launcher::Note(const Member& member, pid_t pid, bool lost) {
  const std::lock_guard lock(mutex_);
  // An evaluator may join without being anyone's child.
  const auto child = children_.find(member);
  if (pid <= 0 || child == children_.end() || child->second.pid != pid) return;
  child->second.joined = true;
  if (lost) kill(pid, SIGKILL);
}

absl::Status Launcher::Spawn(const Member& member, Child& child) const {
  std::vector<std::string> words = {"halyard", std::string(RoleName(member.role)),
                                    absl::StrCat("--index=", member.index), absl::StrCat("--parent=", getpid())};
  words.insert(words.end(), flags_.begin(), flags_.end());
  std::vector<std::string> environment = ChildEnvironment(cluster_);
  child.joined = false;
  errno =
      posix_spawn(&child.pid, "/proc/self/exe", nullptr, nullptr, CStrings(words).data(), CStrings(environment).data());
  if (errno == 0) return absl::OkStatus();
  child.pid = 0;
  return SystemFailure("cannot start " + member.Name());
}

absl::Status Launcher::Revive(const Member& member, Child& child) {
  if (child.pid != 0) {
    int status = 0;
    if (waitpid(child.pid, &status, WNOHANG) == 0) return absl::OkStatus();
    child.pid = 0;
    const std::string how =
        WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : absl::StrCat("exit status ", WEXITSTATUS(status));
    roster_.NoteExit(member, how);
    // One that dies after it has joined is held against the runs that used it.
    child.failures_before_joining = child.joined ? 0 : child.failures_before_joining + 1;
    if (restarting_ && child.failures_before_joining == kMostFailuresBeforeJoining) {
      return Failure(member.Name(), " keeps failing as it starts: ", how);
    }
  }
  return restarting_ ? Spawn(member, child) : absl::OkStatus();
}

void Launcher::Supervise(const std::stop_token& stop) {
  Stopwatch stopping;
  for (bool any_left = true; any_left || !stop.stop_requested();
       SleepSeconds(stop.stop_requested() ? 0.001 : kPollSeconds)) {
    if (!stop.stop_requested()) stopping.Restart();
    const std::lock_guard lock(mutex_);
    any_left = false;
    for (auto& [member, child] : children_) {
      if (const absl::Status status = Revive(member, child); !status.ok()) {
        restarting_ = false;
        roster_.Abandon(status);
      }
      if (child.pid != 0 && stopping.Seconds() > kExitSeconds) kill(child.pid, SIGKILL);
      any_left |= child.pid != 0;
    }
  }
}

}  // namespace halyard
