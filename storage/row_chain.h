// The tables of one checkpoint, as a chain of files in which a later one's row replaces an earlier one's.
#pragma once

#include <optional>

#include "storage/row.h"
#include "storage/sorted_file.h"
#include "tensor/layout.h"

namespace halyard {

inline constexpr int kLongestRowChain = 8;

// Ids that are evicted as of the checkpoint's step never show. Cursors must not outlive it.
class RowChain {
 public:
  static absl::StatusOr<std::unique_ptr<RowChain>> Open(const Path& folder, const proto::Manifest& manifest);

  absl::Status Verify() const;

  // Of one table, or of all.
  std::unique_ptr<RowCursor> Rows(std::optional<int> table = std::nullopt) const;

  // The row lasts until the next call. Not thread-safe.
  absl::StatusOr<std::optional<Row>> Find(const RowId& id) const;

  // Writes the chain of `manifest`'s checkpoint into `folder`, and lists its files there. `changes` has about `count`
  // rows, which are all that changed since `parent`; that is null for a first checkpoint.
  //
  // The parent's files are shared through hard links. The newest of them are merged with the changes for as long as
  // that at most triples the work, so sizes fall steeply along a chain, and a row is rewritten only a few times.
  static absl::Status Write(const Path& folder, proto::Manifest& manifest, const RowChain* parent,
                            std::unique_ptr<RowCursor> changes, int64_t count);

 private:
  struct Link {
    proto::Manifest::File description;
    std::unique_ptr<SortedFile> file;
    std::unique_ptr<SortedFile::Cursor> finder;
  };
  class LinkCursor;

  explicit RowChain(const proto::Manifest& manifest);

  absl::Status Check(const Row& row) const;
  bool IsLive(const Row& row) const { return !IsEvicted(layout_.table(row.id.table).table(), row.step, step_); }

  const Layout layout_;
  const int planes_;
  const int64_t step_;
  std::vector<Link> links_;
};

}  // namespace halyard
