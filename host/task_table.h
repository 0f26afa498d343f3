#pragma once

#include <functional>
#include <map>
#include <memory>

#include "base/task_queue.h"
#include "worker/replica.h"

namespace halyard {

// The shards and replicas that one connection to a chief has placed on this host. Each works on a thread of its
// own, so a long command holds up no other. They all end with the table. One thread calls it.
class TaskTable {
 public:
  using ReplySink = std::function<void(const proto::Reply&)>;

  TaskTable(LinkContext links, DataCache& data, ReplySink send)
      : links_(std::move(links)), data_(data), send_(std::move(send)) {}
  ~TaskTable();

  // Returns at once. The reply is sent when the command is done.
  void Execute(proto::Command command);

 private:
  struct Task {
    // Null for a shard, which the ShardServer holds.
    std::unique_ptr<Replica> replica;
    absl::Status started = Failure("there is no such replica");
    TaskQueue thread;
  };
  // By whether it is a replica, and its index.
  using Tasks = std::map<std::pair<bool, int>, Task>;

  absl::Status RunOnShard(const proto::Command& command, proto::Reply& reply) const;
  absl::Status RunOnReplica(Task& task, const proto::Command& command, proto::Reply& reply) const;
  void AwaitJanitor(Task& task);
  void Close(const std::string& topology);

  const LinkContext links_;
  DataCache& data_;
  const ReplySink send_;
  std::map<std::string, std::shared_ptr<Tasks>> topologies_;
  // Waits for closed tasks and frees their memory.
  TaskQueue janitor_;
};

}  // namespace halyard
