#pragma once

#include <deque>

#include "base/task_queue.h"
#include "base/thread_team.h"
#include "ps/tables/partition.h"
#include "tensor/layout.h"

namespace halyard {

// One shard's rows of all tables, with their optimizer state. `now` is the number of updates applied. One call at a
// time, except for NextFrozen. Once a call has failed, the rows may be wrong, so all later ones fail too.
class TableShard {
 public:
  // The team outlives it.
  TableShard(const proto::ShardSpec& spec, ThreadTeam& team);

  // Writes the row of each key. It changes no result.
  absl::Status Read(const KeyList& keys, int64_t now, float* rows);

  // Whether some rows are on disk, so that FetchAhead is of use.
  bool spills() const { return store_.used(); }
  // Starts to bring these keys' rows into memory.
  void FetchAhead(const KeyList& keys, int64_t now);

  // A table without a rule is frozen. A failure shows in the next call.
  void Update(std::span<const RowGradients> slots, std::span<const std::optional<UpdateRule>> rules, int64_t now);
  // Writes kSquareBins sums for each table.
  void Measure(std::span<const RowGradients> slots, double* bins);

  // Takes in packed rows that it has never had.
  absl::Status Write(absl::string_view packed, int64_t now);

  // Sets aside the rows that changed after step `since`, or with -1 all rows, so that they can be read while training
  // goes on. `since` is the step that the shard began at, or that of an earlier Freeze, and never falls.
  absl::StatusOr<proto::TableUse> Freeze(int64_t since, int64_t now);
  // The next of those rows, packed; or none at their end.
  absl::StatusOr<std::string> NextFrozen();

 private:
  void Fail(const absl::Status& status);
  absl::Status status() const;
  absl::Status OnEachPartition(absl::FunctionRef<absl::Status(int)> work);

  ThreadTeam& team_;
  const int64_t budget_bytes_;
  const std::vector<TableKind> kinds_;
  ColdStore store_;
  std::deque<Partition> partitions_;

  mutable std::mutex status_mutex_;
  absl::Status status_;

  std::mutex frozen_mutex_;
  std::unique_ptr<RowCursor> frozen_;

  // Started on first use. Last, since destroying them waits for their work.
  std::deque<TaskQueue> fetchers_;
  size_t fetches_ = 0;
};

}  // namespace halyard
