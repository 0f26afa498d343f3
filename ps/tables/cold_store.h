#pragma once

#include <atomic>
#include <mutex>
#include <span>

#include "storage/row.h"

namespace halyard {

// The rows that one shard has no memory for, in RocksDB on the local disk. It is only a cache: it opens with the first
// write, and ends with the shard. Thread-safe, but Freeze must not overlap a write.
class ColdStore {
 public:
  // The shard starts from a checkpoint of `saved_step`, or with -1 from none.
  ColdStore(std::vector<proto::Table> tables, int64_t memory_bytes, int64_t saved_step);
  ~ColdStore();

  bool used() const { return used_; }

  absl::Status Write(absl::string_view packed_rows);

  // Packs each key's row or, if it has none, one with no values and no sightings.
  absl::StatusOr<std::string> Read(int table, std::span<const Key> keys) const;

  // Adds cursors over the rows, as of now, that changed after step `since`, and returns at least their number. `since`
  // is that of the last call, or its `now`. The cursors must be gone before the next call.
  absl::StatusOr<int64_t> Freeze(int64_t since, int64_t now, RowCursors& cursors);

 private:
  struct Database;
  // The keys of the changed rows that were written between two freezes, which spare a checkpoint a look at all rows.
  struct Log {
    uint32_t number = 0;
    int64_t keys = 0;
    int64_t closed_at = INT64_MAX;
  };

  absl::Status Open();

  const std::vector<proto::Table> tables_;
  const int64_t memory_bytes_;
  std::atomic<bool> used_ = false;
  // What was evicted by this step, no cursor needs.
  std::atomic<int64_t> last_freeze_ = 0;

  std::mutex mutex_;
  int64_t written_ = 0;
  int64_t logs_after_;
  std::vector<Log> logs_ = {{}};
  std::unique_ptr<Database> database_;
};

// Says where a failure to keep rows on disk happened, and what to do.
absl::Status OnTableDisk(const absl::Status& status);

}  // namespace halyard
