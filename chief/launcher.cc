#include "chief/launcher.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "absl/strings/match.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

constexpr double kPollSeconds = 0.01;
constexpr double kExitSeconds = 0.5;
// A child that fails this many times running, each sooner than this, will not do better.
constexpr int kMostEarlyFailures = 3;
constexpr double kEarlySeconds = 2;

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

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

Launcher::Launcher(proto::Cluster cluster, std::vector<std::string> flags, std::function<void(absl::Status)> give_up)
    : cluster_(std::move(cluster)), flags_(std::move(flags)), give_up_(std::move(give_up)) {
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

void Launcher::Replace(const Member& member, pid_t pid) {
  const std::lock_guard lock(mutex_);
  if (pid > 0 && children_[member].pid == pid) kill(pid, SIGKILL);
}

absl::Status Launcher::Spawn(const Member& member, Child& child) const {
  std::vector<std::string> words = {"halyard", std::string(RoleName(member.role)),
                                    absl::StrCat("--index=", member.index), absl::StrCat("--parent=", getpid())};
  words.insert(words.end(), flags_.begin(), flags_.end());
  std::vector<std::string> environment = ChildEnvironment(cluster_);
  child.age.Restart();
  errno =
      posix_spawn(&child.pid, "/proc/self/exe", nullptr, nullptr, Pointers(words).data(), Pointers(environment).data());
  if (errno == 0) return absl::OkStatus();
  child.pid = 0;
  return SystemFailure("cannot start " + member.Name());
}

absl::Status Launcher::Revive(const Member& member, Child& child) {
  if (child.pid != 0) {
    int status = 0;
    if (waitpid(child.pid, &status, WNOHANG) == 0) return absl::OkStatus();
    child.pid = 0;
    const bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    child.early_failures = !killed && child.age.Seconds() < kEarlySeconds ? child.early_failures + 1 : 0;
    if (restarting_ && child.early_failures == kMostEarlyFailures) {
      return Failure(
          member.Name(), " keeps failing as it starts: ",
          WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : absl::StrCat("exit status ", WEXITSTATUS(status)));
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
        give_up_(status);
      }
      if (child.pid != 0 && stopping.Seconds() > kExitSeconds) kill(child.pid, SIGKILL);
      any_left |= child.pid != 0;
    }
  }
}

}  // namespace halyard
