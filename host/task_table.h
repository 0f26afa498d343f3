#pragma once

#include <functional>
#include <map>
#include <memory>

#include "base/task_queue.h"
#include "host/program_task.h"
#include "ps/client/in_process_link.h"
#include "ps/snapshot.h"
#include "worker/replica.h"

namespace halyard {

// The shards, replicas and programs that one connection to a chief has placed on this host. Each works on a thread of
// its own, so a long command holds up no other. They all end with the table. One thread calls it.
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
    // Null for a program, and for a shard, which the ShardServer holds.
    std::unique_ptr<Replica> replica;
    absl::Status started = Failure("that replica has not started");
    // A replica that holds a shard fills that of the shard's task, which serves it while the replica trains.
    std::shared_ptr<Snapshot> snapshot;
    ProgramTask program;
    TaskQueue thread;
  };
  // By whether it is a replica, and its index.
  using Tasks = std::map<std::pair<bool, int>, Task>;

  absl::Status Dispatch(proto::Command& command);
  absl::Status RunOnShard(Snapshot& snapshot, const proto::Command& command, proto::Reply& reply) const;
  absl::Status RunOnReplica(Task& task, Snapshot& snapshot, const proto::Command& command, proto::Reply& reply) const;
  void Answer(int64_t id, const absl::Status& status, proto::Reply reply) const;
  void AwaitJanitor(Task& task);
  void Close(const std::string& group);

  const LinkContext links_;
  DataCache& data_;
  const ReplySink send_;
  // Tasks that are not yet freed, and commands that are not yet done.
  std::atomic<int> task_count_ = 0;
  std::atomic<int64_t> pending_bytes_ = 0;
  std::map<std::string, std::shared_ptr<Tasks>> groups_;
  // Waits for closed tasks and frees their memory.
  TaskQueue janitor_;
};

}  // namespace halyard
