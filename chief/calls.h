// Commands that a topology sends to its hosts, and waits for.
#pragma once

#include "chief/host_handle.h"

namespace halyard {

struct Call {
  Call(std::shared_ptr<HostHandle> to, const std::string& group, int task) : host(std::move(to)) {
    command.set_group(group);
    command.set_task(task);
  }

  std::shared_ptr<HostHandle> host;
  proto::Command command;
};

struct Replies {
  // The first failure, which ended the wait. A lost host is kUnavailable.
  absl::Status status;
  // By call, if there was no failure.
  std::vector<proto::Reply> all;
  // If a host reported the failure: its call, and the shard that it could not reach.
  std::optional<int> failed_call;
  std::optional<int> unreachable_shard;
};

struct Waiting {
  // Follows "waiting for worker 1".
  std::string purpose;
  double limit_seconds = 0;
  // The hosts whose loss ends the wait, besides those called.
  Hosts needed;
  // Unless null, an error of this ends it too.
  std::function<absl::Status()> check;
};

// Makes the calls side by side.
Replies Make(std::vector<Call> calls, const Waiting& waiting);

// Stops and frees a group of tasks, and does not wait for that.
void CloseGroup(const Hosts& hosts, const std::string& group);

// Null if there is none.
const HostHandle* FirstLost(const Hosts& hosts);

}  // namespace halyard
