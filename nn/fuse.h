#pragma once

#include "nn/graph.h"

namespace halyard {

// Drops ops that lead to neither the loss, the output nor a variable's gradient.
void DropUnusedOps(Graph& graph);

// Folds element-wise ops into the ops before them, so that each tensor is passed over once.
void FuseElementwiseOps(Graph& graph);

}  // namespace halyard
