#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "job/cluster.h"

namespace halyard {

// Starts a cluster's ps and workers as children of this process, and restarts any that dies. They run this same
// program, and die with it. Thread-safe.
class Launcher {
 public:
  // `cluster` has the chief's real port. `flags` go to every child. `give_up` is told when one keeps failing.
  Launcher(proto::Cluster cluster, std::vector<std::string> flags, std::function<void(absl::Status)> give_up);

  // Waits a moment for the children to exit, and kills the rest.
  ~Launcher();

  // Kills a child that has stopped answering, so that it is restarted. Does nothing if `pid` is not that child now.
  void Replace(const Member& member, pid_t pid);

  // Children that exit from now on stay gone.
  void StopRestarting();

 private:
  struct Child {
    pid_t pid = 0;
    Stopwatch age;
    int early_failures = 0;
  };

  void Supervise(const std::stop_token& stop);
  absl::Status Revive(const Member& member, Child& child);
  absl::Status Spawn(const Member& member, Child& child) const;

  const proto::Cluster cluster_;
  const std::vector<std::string> flags_;
  const std::function<void(absl::Status)> give_up_;
  std::mutex mutex_;
  std::map<Member, Child> children_;
  bool restarting_ = true;
  // A child's parent-death signal follows the thread that started it, so this one outlives them all.
  std::jthread supervisor_;
};

}  // namespace halyard
