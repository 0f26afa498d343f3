#pragma once

#include "base/status.h"
#include "nn/graph.h"
#include "proto/model.pb.h"
#include "tensor/examples.h"
#include "tensor/layout.h"

namespace halyard {

enum class Pass { kTraining, kEvaluation };

// A model made ready for a back end.
struct Model {
  Layout layout;
  Graph graph;
  // The length of an example's output.
  int outputs = 0;

  // Of the matrix products and convolutions in one run of the graph.
  double Flops() const;
  // An upper bound: back ends reuse memory.
  int64_t ActivationBytes() const;
};

// Checks that the layers fit each other, the shape of `examples` and the loss. `rows` is the most examples in one
// run. Only tests turn `fuse` off.
absl::StatusOr<Model> BuildModel(const proto::Model& spec, const Examples& examples, int rows, Pass pass,
                                 bool fuse = true);

}  // namespace halyard
