#pragma once

#include "nn/model.h"
#include "ps/client/row_batch.h"

namespace halyard {

// Carries out a model's table lookups: from examples to the rows that they need, from those rows to the vectors that
// the graph reads, and from the vectors' gradients back to the rows'. Rows and their gradients are given by shard.
class TableFeed {
 public:
  // The memory behind `examples` outlives it.
  TableFeed(const Model& model, const Examples& examples)
      : lookups_(model.lookups), graph_rows_(model.graph.rows), examples_(examples) {}

  // Bad input if one of these examples holds a value that is no id.
  absl::Status List(std::span<const uint32_t> examples, RowBatch& batch);

  // `variables` and `gradients` are the flat buffers of a run of the graph.
  void Pool(const RowBatch& batch, std::span<const float* const> rows, float* variables) const;
  void Spread(const RowBatch& batch, const float* gradients, std::span<float* const> rows) const;

 private:
  const std::vector<TableLookup> lookups_;
  const int64_t graph_rows_;
  const Examples examples_;
  std::vector<Key> keys_;
};

}  // namespace halyard
