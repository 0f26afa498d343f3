#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "ps/tables/cold_store.h"
#include "ps/tables/gradient_sum.h"
#include "ps/tables/key_filter.h"
#include "ps/tables/resident_table.h"

namespace halyard {

// One thread's share of a shard's tables. It keeps within a budget of memory, by moving ids to and from the cold store.
// Calls pass over the keys of other partitions. Thread-safe.
class Partition {
 public:
  // The kinds and the store outlive it.
  Partition(std::span<const TableKind> kinds, ColdStore& store, int index, int count, int64_t budget_bytes);

  // Writes the row of each key at its place in `rows`. It creates none.
  absl::Status Read(const KeyList& list, int64_t now, float* rows);

  // A table without a rule is frozen.
  absl::Status Update(std::span<const RowGradients> slots, std::span<const std::optional<UpdateRule>> rules,
                      int64_t now);
  // Adds to kSquareBins sums for each table.
  void AddSquares(std::span<const RowGradients> slots, double* bins);

  // Those of the keys that would have to be looked for on disk. The caller must Fetch all of them, soon.
  std::vector<Key> Claim(int table, std::span<const Key> keys, int64_t now);
  // Others may use the partition while this waits for the disk.
  absl::Status Fetch(int table, std::span<const Key> claimed, int64_t now);

  // Of ids that it has never had.
  absl::Status Insert(std::span<const Row> rows, int64_t now);

  struct Frozen {
    std::unique_ptr<RowCursor> rows;
    int64_t count = 0;
  };
  // Copies aside the ids in memory that changed after step `since`.
  absl::StatusOr<Frozen> Freeze(int64_t since, int64_t now);

  void AddTo(proto::TableUse& use);

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Use = ResidentTable::Use;

  bool Owns(const Key& key) const { return key.PartitionAmong(count_) == index_; }
  int64_t bytes() const;
  // Finds a chunk of keys, after bringing in whatever the disk has of them.
  absl::Status Resolve(Lock& lock, int table, std::span<const Key> keys, Use use, int64_t now, uint32_t* slots);
  absl::Status TakeIn(absl::string_view packed, int64_t now);
  absl::Status KeepToBudget(int64_t now);

  const std::span<const TableKind> kinds_;
  ColdStore& store_;
  const int index_;
  const int count_;
  const int64_t room_for_rows_;

  std::mutex mutex_;
  std::deque<ResidentTable> tables_;
  KeyFilter on_disk_;
  // By table, the keys that are being fetched. Nothing else brings one in meanwhile, so what is fetched is never stale.
  std::vector<absl::flat_hash_set<Key>> claimed_;
  std::condition_variable fetched_;
  GradientSum sum_;
  std::string shed_;
  int64_t served_ = 0;
  int64_t misses_ = 0;
  int64_t from_disk_ = 0;
};

}  // namespace halyard
