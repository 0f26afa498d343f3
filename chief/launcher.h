#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "base/process/subprocess.h"
#include "chief/roster.h"

namespace halyard {

// Starts a cluster's ps and workers as children of this process, and restarts any that dies. They run this same
// program, and die with it. Thread-safe.
class Launcher {
 public:
  // `cluster` has the chief's real port. `flags` go to every child. The roster hears how each ends, and
  // is abandoned when one keeps failing before it joins.
  Launcher(proto::Cluster cluster, std::vector<std::string> flags, Roster& roster);

  // Waits a moment for the children to exit, and kills the rest.
  ~Launcher();

  // A child has joined or is lost. A lost one that still runs is killed, so that it is restarted. Does nothing if `pid`
  // is not that child now.
  void Note(const Member& member, pid_t pid, bool lost);

  // Children that exit from now on stay gone.
  void StopRestarting();

 private:
  struct Child {
    // Null between its lives.
    std::unique_ptr<Subprocess> process;
    bool joined = false;
    int failures_before_joining = 0;
  };

  void Supervise(const std::stop_token& stop);
  absl::Status Revive(const Member& member, Child& child);
  absl::Status Spawn(const Member& member, Child& child) const;

  const proto::Cluster cluster_;
  const std::vector<std::string> flags_;
  Roster& roster_;
  std::mutex mutex_;
  std::map<Member, Child> children_;
  bool restarting_ = true;
  // A child's parent-death signal follows the thread that started it, so this one outlives them all.
  std::jthread supervisor_;
};

}  // namespace halyard
