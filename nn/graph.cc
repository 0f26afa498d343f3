#include "nn/graph.h"

#include <algorithm>

namespace halyard {

std::vector<int64_t> Graph::FinalFrom(bool or_reads, int64_t end) const {
  // Variables start on such borders, so none is split.
  constexpr int64_t kAlignment = 64;
  std::vector<int64_t> positions(ops.size());
  int64_t pending = 0;
  const auto await = [&](const std::vector<TensorId>& operands, Storage storage) {
    for (const TensorId id : operands) {
      if (id == kNoTensor || tensors[id].storage != storage || tensors[id].offset >= end) continue;
      pending = std::max(pending, RoundUp(tensors[id].offset + tensors[id].size, kAlignment));
    }
  };
  for (size_t i = ops.size(); i-- > 0;) {
    positions[i] = pending;
    await(ops[i].out, Storage::kGradient);
    if (or_reads) await(ops[i].in, Storage::kVariable);
  }
  return positions;
}

std::vector<Tensor> Graph::PenalizedBy(const Op& op) const {
  std::vector<Tensor> gradients;
  for (const TensorId id : op.out) {
    if (id != kNoTensor && tensors[id].regularizer.Acts()) gradients.push_back(tensors[id]);
  }
  return gradients;
}

}  // namespace halyard
