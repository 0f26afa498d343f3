// A table's rows outside a shard's memory: in checkpoints, on a shard's disk, and on their way between the two.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "proto/variable.pb.h"
#include "tensor/key.h"

namespace halyard {

// The order of all lists of rows.
struct RowId {
  int table = 0;
  Key key;

  auto operator<=>(const RowId&) const = default;
};

// A row, or an id that is still waiting for one. It borrows its values.
struct Row {
  RowId id;
  // The last step that held the id, counted from 1.
  int64_t step = 0;
  // Of an id that waits, which has no values.
  int sightings = 0;
  // Floats of any alignment: the row itself, and then its part of each plane of optimizer state.
  absl::string_view values;

  bool admitted() const { return !values.empty(); }
};

// Eviction is this test and nothing else, so no result depends on when a row is really dropped, and a checkpoint needs
// no record of it.
inline bool IsEvicted(const proto::Table& table, int64_t last_step, int64_t now) {
  return table.has_evict_after_steps() && now - last_step >= table.evict_after_steps();
}

// The two sides of an entry in RocksDB. Keys sort as ids do.
class StoredKey {
 public:
  static constexpr size_t kBytes = 14;

  explicit StoredKey(const RowId& id);
  absl::string_view view() const { return {bytes_.data(), kBytes}; }

 private:
  std::array<char, kBytes> bytes_;
};
void AppendStoredValue(const Row& row, std::string& out);
absl::Status ParseStored(absl::string_view key, absl::string_view value, Row& row);

// Rows end to end, for messages and scratch files.
void PackRow(const Row& row, std::string& out);
absl::Status UnpackRow(absl::string_view& packed, Row& row);

// Rows in the order of their ids, each id once.
class RowCursor {
 public:
  virtual ~RowCursor() = default;
  // False at the end, after which it must not be called. The row's values last until the next call.
  virtual absl::StatusOr<bool> Next(Row& row) = 0;

  absl::Status ForEach(const std::function<absl::Status(const Row&)>& visit);
  // Packs about a megabyte of rows, or none at the end.
  absl::StatusOr<std::string> NextPacked();

 private:
  bool ended_ = false;
};

using RowCursors = std::vector<std::unique_ptr<RowCursor>>;

// Where several have an id, the last one's row counts.
std::unique_ptr<RowCursor> Merged(RowCursors cursors);

// Only the rows that are wanted.
std::unique_ptr<RowCursor> Filtered(std::unique_ptr<RowCursor> cursor, std::function<bool(const Row&)> wanted);

// Over the pieces that `next_packed` returns, up to an empty one.
std::unique_ptr<RowCursor> Unpacked(std::function<absl::StatusOr<std::string>()> next_packed);

inline constexpr size_t kPackedRowsBytes = 1 << 20;

}  // namespace halyard
