#pragma once

#include "chief/calls.h"
#include "storage/checkpoint.h"

namespace halyard {

// The chief's view of one topology's shards, which stay on their hosts for as long as it lives. Every call waits for
// them within a limit, and the loss of one is kUnavailable. Thread-safe.
class ShardSet {
 public:
  // A `resident` shard is part of the topology's one replica.
  ShardSet(Hosts hosts, std::vector<Range> ranges, bool resident, double wait_seconds);
  // Closes them.
  ~ShardSet() { CloseGroup(hosts_, id_); }

  const std::string& id() const { return id_; }
  const Hosts& hosts() const { return hosts_; }
  bool resident() const { return resident_; }
  // Sets the topology and the shards.
  void Describe(proto::Sharding& sharding) const;

  // One spec for each shard.
  absl::Status Create(std::vector<proto::ShardSpec> specs);

  // A piece is at most kPieceFloats long. No lease may be in progress, except while a snapshot is read.
  absl::Status Write(int plane, Range piece, const float* values) const;
  absl::Status Read(int plane, Range piece, bool from_snapshot, float* values) const;
  absl::Status Restore(const Checkpoint& checkpoint) const;
  absl::Status TakeSnapshot() const;

  // Calls `produce` with a sink for rows that the shards have never had. No lease may be in progress.
  using RowSink = std::function<absl::Status(const Row&)>;
  absl::Status WriteRows(absl::FunctionRef<absl::Status(const RowSink&)> produce) const;
  // Has each shard set aside its rows that changed after step `since`, or with -1 all of them.
  absl::StatusOr<std::vector<proto::TableUse>> FreezeRows(int64_t since) const;
  // Reads those, once.
  std::unique_ptr<RowCursor> FrozenRows() const;

  absl::StatusOr<proto::Tally> TakeTally() const;

  // Ends the replicas' generation, and returns the most that any shard applied in it.
  absl::StatusOr<proto::Applied> Fence() const;
  absl::Status Resume(const proto::Applied& applied, int generation, int replicas) const;

 private:
  using Fill = absl::FunctionRef<void(int shard, proto::Command&)>;

  // One call to each of the shards that are chosen, that hold part of a range, or that there are.
  absl::StatusOr<std::vector<proto::Reply>> Ask(absl::FunctionRef<bool(int shard)> chosen, const char* purpose,
                                                Fill fill, double more_seconds = 0) const;
  absl::StatusOr<std::vector<proto::Reply>> AskHolders(Range range, const char* purpose, Fill fill) const;
  absl::StatusOr<std::vector<proto::Reply>> AskAll(const char* purpose, Fill fill) const;
  proto::Command::State StateOf(int shard, int plane, Range piece) const;

  const std::string id_;
  const Hosts hosts_;
  const std::vector<Range> ranges_;
  const bool resident_;
  const double wait_seconds_;
  // Each shard's budget for its tables.
  int64_t table_bytes_ = 0;
};

}  // namespace halyard
