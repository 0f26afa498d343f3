#pragma once

#include <vector>

#include "nn/graph.h"
#include "tensor/layout.h"

namespace halyard::cpu {

// A whole batch of large images overflows the caches between one op and the next, as does the scratch space of
// Winograd's algorithm. So each run of ops on large images is done a few examples at a time. On the benchmark's
// convnet that is a third faster. The rule is fixed, since tiles change the order in which gradients are summed.
class Tiling {
 public:
  Tiling(const Graph& graph, int threads);

  // Runs of rows.
  const std::vector<Range>& tiles() const { return tiles_; }

  // An op and its derivatives get the same answer.
  bool Covers(const Op& op) const;

 private:
  std::vector<Range> tiles_;
};

}  // namespace halyard::cpu
