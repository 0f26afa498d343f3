#include "host/task_table.h"

#include <latch>

#include "rpc/outcome.h"

namespace halyard {

namespace {

const proto::Command::State& StateOf(const proto::Command& command) {
  return command.has_read_state() ? command.read_state() : command.write_state();
}

absl::Status MoveState(ShardState* shard, const proto::Command& command, proto::Reply& reply) {
  const proto::Command::State& state = StateOf(command);
  const Range part = {state.begin(), state.end()};
  if (shard == nullptr || part.bytes() > kPayloadBytes ||
      (!command.has_read_state() && state.values().size() != part.bytes())) {
    return Failure("received a malformed command");
  }
  if (command.has_write_state()) return shard->Write(state.plane(), part, state.values().data());
  reply.mutable_values()->resize(part.bytes());
  return shard->Read(state.plane(), part, reply.mutable_values()->data());
}

}  // namespace

TaskTable::~TaskTable() {
  while (!topologies_.empty()) Close(std::string(topologies_.begin()->first));
}

void TaskTable::Execute(proto::Command command) {
  if (command.has_close()) return Close(command.topology());
  std::shared_ptr<Tasks>& tasks = topologies_[command.topology()];
  if (!tasks) tasks = std::make_shared<Tasks>();
  const bool for_replica =
      command.has_create_replica() || command.has_train() || command.has_evaluate() || StateOf(command).resident();
  Task& task = (*tasks)[{for_replica, command.task()}];
  if (command.has_create_replica() && !task.replica) {
    task.replica =
        (command.create_replica().has_resident() ? Replica::NewResident : Replica::NewLinked)(command.create_replica());
    if (command.create_replica().has_gpu()) AwaitJanitor(task);
  }
  task.thread.Post([this, &task, for_replica, command = std::move(command)] {
    proto::Reply reply;
    reply.set_id(command.id());
    const absl::Status status = for_replica ? RunOnReplica(task, command, reply) : RunOnShard(command, reply);
    *reply.mutable_outcome() = ToOutcome(status);
    send_(reply);
  });
}

absl::Status TaskTable::RunOnShard(const proto::Command& command, proto::Reply& reply) const {
  if (command.has_create_shard()) return links_.shards->Create(command.create_shard());
  ASSIGN_OR_RETURN(const std::shared_ptr<Shard> shard, links_.shards->Find(command.topology(), command.task()));
  return MoveState(shard.get(), command, reply);
}

absl::Status TaskTable::RunOnReplica(Task& task, const proto::Command& command, proto::Reply& reply) const {
  if (command.has_create_replica()) {
    LinkContext links = links_;
    links.transport = command.create_replica().transport();
    return task.started = task.replica->Start(links, data_);
  }
  RETURN_IF_ERROR(task.started);
  if (StateOf(command).resident()) return MoveState(task.replica->state(), command, reply);
  ASSIGN_OR_RETURN(const Score score, command.has_train() ? task.replica->Train(command.train())
                                                          : task.replica->Evaluate(command.evaluate()));
  reply.mutable_score()->Add(score.sums.begin(), score.sums.end());
  return absl::OkStatus();
}

// A trial must not run out of the memory that an earlier one is still giving back.
void TaskTable::AwaitJanitor(Task& task) {
  const auto freed = std::make_shared<std::latch>(1);
  janitor_.Post([freed] { freed->count_down(); });
  task.thread.Post([freed] { freed->wait(); });
}

void TaskTable::Close(const std::string& topology) {
  auto closed = topologies_.extract(topology);
  if (!closed) return;
  for (auto& [key, task] : *closed.mapped()) {
    if (task.replica) task.replica->Cancel();
  }
  janitor_.Post([this, topology, tasks = std::move(closed.mapped())] {
    tasks->clear();
    // Only now, so that a shard that was still being created is not left behind.
    links_.shards->Close(topology);
  });
}

}  // namespace halyard
