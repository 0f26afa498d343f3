#include "chief/launcher.h"

#include <cstring>

#include "job/proto_json.h"

namespace halyard {
namespace {

constexpr double kPollSeconds = 0.01;
constexpr double kExitSeconds = 0.5;
constexpr int kMostFailuresBeforeJoining = 5;

std::string DescribeExit(int status) {
  constexpr int kSignalled = 128;
  return status > kSignalled ? strsignal(status - kSignalled) : absl::StrCat("exit status ", status);
}

}  // namespace

Launcher::Launcher(proto::Cluster cluster, std::vector<std::string> flags, Roster& roster)
    : cluster_(std::move(cluster)), flags_(std::move(flags)), roster_(roster) {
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
  if (child == children_.end() || !child->second.process || child->second.process->pid() != pid) return;
  child->second.joined = true;
  if (lost) child->second.process->Kill();
}

absl::Status Launcher::Spawn(const Member& member, Child& child) const {
  Invocation role = {.words = {"halyard", std::string(RoleName(member.role)), absl::StrCat("--index=", member.index)},
                     .kind = Invocation::Kind::kSelf};
  role.words.append_range(flags_);
  role.settings["TF_CONFIG"] = JsonText(ToJson(cluster_));
  // By default a replica's OpenMP threads spin for milliseconds after a loop, on the cores that the update needs.
  role.defaults["GOMP_SPINCOUNT"] = "3000";
  child.joined = false;
  ASSIGN_OR_RETURN(child.process, In(member.Name(), Subprocess::Start(std::move(role), {}, {}, {})));
  return absl::OkStatus();
}

absl::Status Launcher::Revive(const Member& member, Child& child) {
  if (child.process) {
    const std::optional<int> status = child.process->Poll();
    if (!status) return absl::OkStatus();
    child.process.reset();
    const std::string how = DescribeExit(*status);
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
      if (child.process && stopping.Seconds() > kExitSeconds) child.process->Kill();
      any_left |= child.process != nullptr;
    }
  }
}

}  // namespace halyard
