#pragma once

#include <map>

#include "storage/checkpoint.h"
#include "tests/harness.h"

namespace halyard {

// Its job.json is a click model with two tables, on skewed ids. One pools lists of tags.
class WithTables : public EndToEnd {
 protected:
  WithTables();

  Checkpoint Last(const std::string& name) const;

  // Each row's values and optimizer state, by "<column>:<id>".
  using Rows = std::map<std::string, std::vector<float>>;
  Rows RowsOf(const std::string& name, int table) const;
};

// Leaves room for no row at all, or for a part of them.
inline constexpr char kNoMemory[] = "topology.table_memory_bytes=65536";
inline constexpr char kLittleMemory[] = "topology.table_memory_bytes=300000";

}  // namespace halyard
