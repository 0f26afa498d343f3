#include "chief/shard_set.h"

#include <cstring>
#include <future>

#include "base/hash.h"
#include "chief/interrupt.h"

namespace halyard {

ShardSet::ShardSet(Hosts hosts, std::vector<Range> ranges, bool resident, double wait_seconds)
    : id_(UniqueId()),
      hosts_(std::move(hosts)),
      ranges_(std::move(ranges)),
      resident_(resident),
      wait_seconds_(wait_seconds) {}

void ShardSet::Describe(proto::Sharding& sharding) const {
  sharding.set_topology(id_);
  for (size_t index = 0; index < hosts_.size(); ++index) {
    proto::Sharding::Shard& shard = *sharding.add_shards();
    *shard.mutable_host() = hosts_[index]->endpoint();
    shard.set_begin(ranges_[index].begin);
    shard.set_end(ranges_[index].end);
  }
}

absl::StatusOr<std::vector<proto::Reply>> ShardSet::Ask(absl::FunctionRef<bool(int)> chosen, const char* purpose,
                                                        Fill fill, double more_seconds) const {
  std::vector<Call> calls;
  for (size_t shard = 0; shard < hosts_.size(); ++shard) {
    if (chosen(shard)) fill(shard, calls.emplace_back(hosts_[shard], id_, shard).command);
  }
  Replies replies = Make(std::move(calls), {purpose, wait_seconds_ + more_seconds});
  RETURN_IF_ERROR(replies.status);
  return std::move(replies.all);
}

absl::StatusOr<std::vector<proto::Reply>> ShardSet::AskHolders(Range range, const char* purpose, Fill fill) const {
  return Ask([&](int shard) { return range.Overlap(ranges_[shard]).size() > 0; }, purpose, fill);
}

absl::StatusOr<std::vector<proto::Reply>> ShardSet::AskAll(const char* purpose, Fill fill) const {
  return Ask([](int) { return true; }, purpose, fill);
}

absl::Status ShardSet::Create(std::vector<proto::ShardSpec> specs) {
  table_bytes_ = specs[0].table_memory_bytes();
  const auto fill = [&](int shard, proto::Command& command) {
    *command.mutable_create_shard() = std::move(specs[shard]);
  };
  return AskAll("to create its shard", fill).status();
}

proto::Command::State ShardSet::StateOf(int shard, int plane, Range piece) const {
  const Range part = piece.Overlap(ranges_[shard]);
  proto::Command::State state;
  state.set_resident(resident_);
  state.set_plane(plane);
  state.set_begin(part.begin);
  state.set_end(part.end);
  return state;
}

absl::Status ShardSet::Write(int plane, Range piece, const float* values) const {
  RETURN_IF_ERROR(CheckInterrupt());
  const auto fill = [&](int shard, proto::Command& command) {
    proto::Command::State& state = *command.mutable_write_state() = StateOf(shard, plane, piece);
    state.set_values(values + (state.begin() - piece.begin), Range{state.begin(), state.end()}.bytes());
  };
  return AskHolders(piece, "to restore its shard", fill).status();
}

absl::Status ShardSet::Read(int plane, Range piece, bool from_snapshot, float* values) const {
  const auto fill = [&](int shard, proto::Command& command) {
    (*command.mutable_read_state() = StateOf(shard, plane, piece)).set_snapshot(from_snapshot);
  };
  ASSIGN_OR_RETURN(const auto replies, AskHolders(piece, "to send its shard for a checkpoint", fill));
  int64_t filled = 0;
  for (const proto::Reply& reply : replies) {
    const int64_t at = std::exchange(filled, filled + reply.values().size());
    if (filled <= piece.bytes())
      std::memcpy(reinterpret_cast<char*>(values) + at, reply.values().data(), reply.values().size());
  }
  return filled == piece.bytes() ? absl::OkStatus() : Failure("a shard sent the wrong amount of state");
}

absl::Status ShardSet::Restore(const Checkpoint& checkpoint) const {
  for (int variable = 0; variable < checkpoint.manifest().variables_size(); ++variable) {
    for (int plane = 0; plane < checkpoint.manifest().planes_size(); ++plane) {
      RETURN_IF_ERROR(checkpoint.Read(variable, plane, [&](Range piece, std::span<const float> values) {
        return Write(plane, piece, values.data());
      }));
    }
  }
  return WriteRows([&](const RowSink& write) { return checkpoint.tables().Rows()->ForEach(write); });
}

absl::Status ShardSet::WriteRows(absl::FunctionRef<absl::Status(const RowSink&)> produce) const {
  std::vector<std::string> packed(hosts_.size());
  size_t held = 0;
  // The shards take in one round while the next is read.
  std::future<absl::Status> sending;
  const auto send = [&] {
    RETURN_IF_ERROR(sending.valid() ? sending.get() : absl::OkStatus());
    if (std::exchange(held, 0) == 0) return absl::OkStatus();
    sending = std::async(
        std::launch::async, [this, round = std::exchange(packed, std::vector<std::string>(hosts_.size()))]() mutable {
          const auto fill = [&](int shard, proto::Command& command) {
            command.mutable_rows()->set_write(std::move(round[shard]));
          };
          return Ask([&](int shard) { return !round[shard].empty(); }, "to restore its tables", fill).status();
        });
    return CheckInterrupt();
  };
  RETURN_IF_ERROR(produce([&](const Row& row) {
    std::string& own = packed[row.id.key.ShardAmong(packed.size())];
    held -= own.size();
    PackRow(row, own);
    held += own.size();
    return held < 2 * kPackedRowsBytes ? absl::OkStatus() : send();
  }));
  RETURN_IF_ERROR(send());
  return send();
}

absl::StatusOr<std::vector<proto::TableUse>> ShardSet::FreezeRows(int64_t since) const {
  const auto fill = [&](int, proto::Command& command) { command.mutable_rows()->set_freeze_since(since); };
  // It may have to write out all that it has in memory.
  constexpr double kSlowDiskBytesPerSecond = 50e6;
  ASSIGN_OR_RETURN(const auto replies, Ask([](int) { return true; }, "to copy its tables' changes for a checkpoint",
                                           fill, table_bytes_ / kSlowDiskBytesPerSecond));
  std::vector<proto::TableUse> uses(replies.size());
  std::ranges::transform(replies, uses.begin(), &proto::Reply::table_use);
  return uses;
}

std::unique_ptr<RowCursor> ShardSet::FrozenRows() const {
  RowCursors cursors;
  for (size_t own = 0; own < hosts_.size(); ++own) {
    cursors.push_back(Unpacked([this, own]() -> absl::StatusOr<std::string> {
      ASSIGN_OR_RETURN(auto replies, Ask([&](int shard) { return shard == own; }, "to send its tables for a checkpoint",
                                         [](int, proto::Command& command) { command.mutable_rows()->set_read(true); }));
      return std::move(*replies[0].mutable_values());
    }));
  }
  return Merged(std::move(cursors));
}

absl::Status ShardSet::TakeSnapshot() const {
  const auto fill = [&](int, proto::Command& command) { command.mutable_snapshot()->set_resident(resident_); };
  return AskAll("to copy its shard for a checkpoint", fill).status();
}

absl::StatusOr<proto::Tally> ShardSet::TakeTally() const {
  ASSIGN_OR_RETURN(const auto replies,
                   AskAll("to report", [](int, proto::Command& command) { command.set_tally(true); }));
  proto::Tally tally = replies[0].tally();
  for (size_t shard = 1; shard < replies.size(); ++shard) {
    tally.mutable_busy_seconds()->MergeFrom(replies[shard].tally().busy_seconds());
  }
  return tally;
}

absl::StatusOr<proto::Applied> ShardSet::Fence() const {
  ASSIGN_OR_RETURN(const auto replies,
                   AskAll("to stop its shard", [](int, proto::Command& command) { command.set_fence(true); }));
  proto::Applied most = replies[0].applied();
  for (const proto::Reply& reply : replies) {
    if (reply.applied().updates_size() != most.updates_size()) return Failure("the shards disagree on their replicas");
    for (int i = 0; i < most.updates_size(); ++i)
      most.set_updates(i, std::max(most.updates(i), reply.applied().updates(i)));
  }
  return most;
}

absl::Status ShardSet::Resume(const proto::Applied& applied, int generation, int replicas) const {
  const auto fill = [&](int, proto::Command& command) {
    *command.mutable_resume()->mutable_applied() = applied;
    command.mutable_resume()->set_generation(generation);
    command.mutable_resume()->set_replicas(replicas);
  };
  return AskAll("to finish or drop the update in flight", fill).status();
}

}  // namespace halyard
