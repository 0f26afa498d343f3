#pragma once

#include "nn/ops/embedding_ops.h"

namespace halyard {

// A sparse embedding is looked up outside the graph, so no back end knows of tables. Before a run, the caller writes
// each example's vectors after the variables in their flat buffer, with zeros for rows beyond the batch; the run leaves
// their gradients at the same place in its own.
struct TableLookup {
  // Of ids that are not keys already, `table_rows` is one more than the largest.
  op::Lookup ids;
  bool zero_pads = false;
  // So many neighbouring ids make one vector: their sum, or the mean of those that are not padding.
  int pooled = 1;
  bool mean = false;
  bool trained = true;
  // In the flat buffer. If it has a mask, one value for each vector follows those of all the graph's rows.
  int64_t offset = 0;
  bool has_mask = false;

  int vectors() const { return ids.count / pooled; }
  // The floats that it takes in the flat buffer, in a graph of so many rows.
  int64_t RoomFor(int64_t rows) const { return RoundUp<int64_t>(rows * vectors() * (ids.width + has_mask), 64); }
};

}  // namespace halyard
