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
  absl::Status Create(std::vector<proto::ShardSpec> specs) const;

  // A piece is at most kPieceFloats long. No lease may be in progress, except while a snapshot is read.
  absl::Status Write(int plane, Range piece, const float* values) const;
  absl::Status Read(int plane, Range piece, bool from_snapshot, float* values) const;
  absl::Status Restore(const Checkpoint& checkpoint) const;
  absl::Status TakeSnapshot() const;

  absl::StatusOr<proto::Tally> TakeTally() const;

  // Ends the replicas' generation, and returns the most that any shard applied in it.
  absl::StatusOr<proto::Applied> Fence() const;
  absl::Status Resume(const proto::Applied& applied, int generation, int replicas) const;

 private:
  using Fill = absl::FunctionRef<void(int shard, proto::Command&)>;

  // One call to each shard that holds part of `range`.
  absl::StatusOr<std::vector<proto::Reply>> Ask(Range range, const char* purpose, Fill fill) const;
  Range whole() const { return {0, ranges_.back().end}; }
  proto::Command::State StateOf(int shard, int plane, Range piece) const;

  const std::string id_;
  const Hosts hosts_;
  const std::vector<Range> ranges_;
  const bool resident_;
  const double wait_seconds_;
};

}  // namespace halyard
