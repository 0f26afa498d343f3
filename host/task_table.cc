#include "host/task_table.h"

#include <latch>

#include "absl/cleanup/cleanup.h"
#include "host/timed_command.h"
#include "rpc/outcome.h"

namespace halyard {
namespace {

// Far beyond what a chief asks of a host.
constexpr int kMostTasks = 4096;
constexpr int64_t kMostPendingBytes = int64_t{1} << 30;
constexpr size_t kLongestGroupName = 200;

const proto::Command::State& StateOf(const proto::Command& command) {
  if (command.has_snapshot()) return command.snapshot();
  return command.has_read_state() ? command.read_state() : command.write_state();
}

bool IsForReplica(const proto::Command& command) {
  return command.has_create_replica() || command.has_warm_up() || command.has_train() || command.has_evaluate() ||
         (StateOf(command).resident() && !command.read_state().snapshot());
}

const proto::Command::CreateReplica* ReplicaSpecOf(const proto::Command& command) {
  if (command.has_warm_up()) return &command.warm_up();
  return command.has_create_replica() ? &command.create_replica() : nullptr;
}

// `shard` may be null if only the snapshot is read.
absl::Status MoveState(ShardState* shard, Snapshot& snapshot, const proto::Command& command, proto::Reply& reply) {
  const proto::Command::State& state = StateOf(command);
  const Range part = {state.begin(), state.end()};
  if ((shard == nullptr && !command.read_state().snapshot()) || part.begin < 0 || part.end < part.begin ||
      part.size() > kPayloadBytes / sizeof(float)) {
    return Failure("received a malformed command");
  }
  if (command.has_snapshot()) return snapshot.Take(*shard);
  if (command.has_read_state()) {
    reply.mutable_values()->resize(part.bytes());
    char* values = reply.mutable_values()->data();
    return state.snapshot() ? snapshot.Read(state.plane(), part, values) : shard->Read(state.plane(), part, values);
  }
  if (!command.has_write_state() || state.values().size() != part.bytes())
    return Failure("received a malformed command");
  return shard->Write(state.plane(), part, state.values().data());
}

absl::Status MoveRows(Shard& shard, const proto::Command::Rows& rows, proto::Reply& reply) {
  if (rows.has_write()) return shard.WriteRows(rows.write());
  if (rows.has_freeze_since()) {
    ASSIGN_OR_RETURN(*reply.mutable_table_use(), shard.FreezeRows(rows.freeze_since()));
  } else {
    ASSIGN_OR_RETURN(*reply.mutable_values(), shard.NextFrozenRows());
  }
  return absl::OkStatus();
}

}  // namespace

TaskTable::~TaskTable() {
  while (!groups_.empty()) Close(std::string(groups_.begin()->first));
}

void TaskTable::Execute(proto::Command command) {
  if (command.has_close()) return Close(command.group());
  const int64_t id = command.id();
  if (command.has_glance()) return Answer(id, absl::OkStatus(), ReplyToGlance(command.glance()));
  if (const absl::Status refused = Dispatch(command); !refused.ok()) Answer(id, refused, {});
}

absl::Status TaskTable::Dispatch(proto::Command& command) {
  const int64_t bytes = command.SpaceUsedLong();
  if (task_count_ >= kMostTasks || pending_bytes_ + bytes > kMostPendingBytes ||
      command.group().size() > kLongestGroupName) {
    return Failure("was given more than a host can hold");
  }
  if (command.has_program() && links_.credential.insecure()) {
    return absl::PermissionDeniedError("under --insecure anyone could send a command, so hosts run none");
  }
  std::shared_ptr<Tasks>& tasks = groups_[command.group()];
  if (!tasks) tasks = std::make_shared<Tasks>();
  const auto task_of = [&](bool replica) -> Task& {
    const auto [entry, added] = tasks->try_emplace({replica, command.task()});
    task_count_ += added;
    if (added) entry->second.snapshot = std::make_shared<Snapshot>();
    return entry->second;
  };
  const bool for_replica = IsForReplica(command);
  Task& task = task_of(for_replica);
  if (for_replica && (task.replica == nullptr) != (ReplicaSpecOf(command) != nullptr)) {
    return Failure(task.replica ? "that replica exists already" : "there is no such replica");
  }
  if (const auto* spec = ReplicaSpecOf(command)) {
    ASSIGN_OR_RETURN(task.replica, Replica::New(*spec));
    if (spec->has_gpu()) AwaitJanitor(task);
  }
  const std::shared_ptr<Snapshot> snapshot = command.snapshot().resident() ? task_of(false).snapshot : task.snapshot;
  pending_bytes_ += bytes;
  task.thread.Post([=, this, &task, command = std::move(command)] {
    TimedCommand timed(command);
    proto::Reply reply;
    const absl::Status status = command.has_program()
                                    ? task.program.Execute(command.program(), *reply.mutable_program())
                                : for_replica ? RunOnReplica(task, *snapshot, command, reply)
                                              : RunOnShard(*snapshot, command, reply);
    timed.Finish(reply);
    if (command.has_train()) task.replica->AmendTimes(reply);
    Answer(command.id(), status, std::move(reply));
    pending_bytes_ -= bytes;
  });
  return absl::OkStatus();
}

void TaskTable::Answer(int64_t id, const absl::Status& status, proto::Reply reply) const {
  reply.set_id(id);
  *reply.mutable_outcome() = ToOutcome(status);
  send_(reply);
}

absl::Status TaskTable::RunOnShard(Snapshot& snapshot, const proto::Command& command, proto::Reply& reply) const {
  ShardServer& shards = *links_.shards;
  if (command.read_state().snapshot()) return MoveState(nullptr, snapshot, command, reply);
  if (command.has_create_shard()) {
    // Otherwise closing the group would leave it behind.
    if (command.create_shard().sharding().topology() != command.group()) return Failure("received a malformed command");
    return shards.Create(command.create_shard());
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<Shard> shard, shards.Find(command.group(), command.task()));
  if (command.has_fence()) {
    ASSIGN_OR_RETURN(*reply.mutable_applied(), shards.Fence(command.group(), command.task()));
    return absl::OkStatus();
  }
  if (command.has_resume()) {
    return shard->Resume(command.resume().applied(), command.resume().generation(), command.resume().replicas());
  }
  if (command.has_rows()) return MoveRows(*shard, command.rows(), reply);
  if (!command.has_tally()) return MoveState(shard.get(), snapshot, command, reply);
  *reply.mutable_tally() = shard->TakeTally();
  return absl::OkStatus();
}

absl::Status TaskTable::RunOnReplica(Task& task, Snapshot& snapshot, const proto::Command& command,
                                     proto::Reply& reply) const {
  const absl::Cleanup blame = [&] {
    if (task.replica->failed_shard()) reply.set_unreachable_shard(*task.replica->failed_shard());
  };
  if (const auto* spec = ReplicaSpecOf(command)) {
    LinkContext links = links_;
    links.transport = spec->transport();
    links.link_in_process = LinkInProcess;
    if (command.has_warm_up()) return task.replica->WarmUp(links, data_);
    return task.started = task.replica->Start(links, data_);
  }
  RETURN_IF_ERROR(task.started);
  if (StateOf(command).resident()) return MoveState(task.replica->state(), snapshot, command, reply);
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

void TaskTable::Close(const std::string& group) {
  auto closed = groups_.extract(group);
  if (!closed) return;
  for (auto& [key, task] : *closed.mapped()) {
    if (task.replica) task.replica->Cancel();
  }
  janitor_.Post([this, group, tasks = std::move(closed.mapped())] {
    const int count = tasks->size();
    tasks->clear();
    task_count_ -= count;
    // Only now, so that a shard that was still being created is not left behind.
    links_.shards->Close(group);
  });
}

}  // namespace halyard
