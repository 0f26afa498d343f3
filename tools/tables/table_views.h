// A checkpoint's tables, as `halyard ckpt` shows them.
#pragma once

#include <optional>

#include "storage/checkpoint.h"

namespace halyard {

// One table, with the names of its columns.
struct NamedTable {
  // `name` is its layer's or its variable's, and may be left out if there is only one.
  static absl::StatusOr<NamedTable> Find(const Checkpoint& checkpoint, const std::optional<std::string>& name);

  int number = 0;
  // Empty if all ids are in column 0.
  std::vector<std::string> columns;
};

// What each shard held and did, as a table of text.
std::string DescribeTableUse(const proto::Manifest& manifest);

// An id's row and optimizer state. It fails if the id has no row.
absl::StatusOr<std::string> DescribeRow(const Checkpoint& checkpoint, const NamedTable& table,
                                        const std::optional<std::string>& column, const std::string& id);

// A line for each row: its column, its id and its values.
absl::Status ExportTableCsv(const Checkpoint& checkpoint, const NamedTable& table, const Path& file);

}  // namespace halyard
