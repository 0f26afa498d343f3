#pragma once

#include <optional>

#include "base/status.h"
#include "nn/graph.h"
#include "nn/layer_summary.h"
#include "nn/table_lookup.h"
#include "proto/model.pb.h"
#include "tensor/examples.h"
#include "tensor/layout.h"

namespace halyard {

// A model made ready for a back end.
struct Model {
  Layout layout;
  Graph graph;
  // One for each of the layout's tables.
  std::vector<TableLookup> lookups;
  // If it is there, the user's program computes the model, and it has only a layout.
  std::optional<proto::ExternalModel> external;
  // The length of an example's output.
  int outputs = 0;
  // In the order that they run. The last one has the shape of the output.
  std::vector<LayerSummary> layers;

  // Of the matrix products and convolutions in one run of the graph. An external model is taken to be large.
  double Flops() const;
  // The length of the flat buffers that a run takes.
  int64_t FlatFloats() const;
  // An upper bound: back ends reuse memory.
  int64_t ActivationBytes() const;
};

// Checks that the layers fit each other, the shape of `examples` and the loss. `rows` is the most examples in one
// run. Without `fuse`, each element-wise step stays an op of its own.
//
// A graph for Pass::kPrediction reads no labels and leaves the score alone. It writes the last layer's values to
// Batch::outputs, so with `from_logits` these are logits.
absl::StatusOr<Model> BuildModel(const proto::Model& spec, const Examples& examples, int rows, Pass pass,
                                 bool fuse = true);

}  // namespace halyard
