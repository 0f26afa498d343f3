#pragma once

#include <list>

#include "chief/host_handle.h"

namespace halyard {

// Workers that get ready for a topology while it trains on, so that one which must first fetch the data, or which
// cannot reach the shards, never holds the others up.
class Recruits {
 public:
  ~Recruits() { Dismiss(); }

  // Has up to `count` of the `free` workers warm up for `spec`, and returns those that have. One that fails is benched.
  Hosts Ready(const Hosts& free, int count, const std::function<proto::Command::CreateReplica()>& spec);

  void Dismiss();

 private:
  struct Progress {
    std::atomic<bool> done = false;
    absl::Status status;
  };
  struct Recruit {
    std::shared_ptr<HostHandle> host;
    std::string group;
    std::shared_ptr<Progress> progress;
  };

  std::list<Recruit> recruits_;
};

}  // namespace halyard
