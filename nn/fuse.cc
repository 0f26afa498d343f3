#include "nn/fuse.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace halyard {
namespace {

bool OnlyMasks(const Finish& finish) {
  return !finish.Adds() && finish.offset == 0 && finish.scale > 0 && !finish.relu;
}

// One Finish with the effect of `first` and then `second`, if there is one. Masks and ReLU commute with each other
// and with a positive scale, but not with an offset.
std::optional<Finish> Compose(const Finish& first, const Finish& second) {
  if ((first.Gates() && second.Gates()) || (first.Drops() && second.Drops())) return std::nullopt;
  if (second.Adds() && !first.DoesNothing()) return std::nullopt;
  if (second.offset != 0 && (first.relu || first.Gates() || first.Drops())) return std::nullopt;
  if (second.scale <= 0 && first.relu) return std::nullopt;
  const Finish& dropout = first.Drops() ? first : second;
  return Finish{std::max(first.addend, second.addend),
                first.scale * second.scale,
                first.offset * second.scale + second.offset,
                first.relu || second.relu,
                std::max(first.gate, second.gate),
                dropout.drop_threshold,
                dropout.drop_stream};
}

Op& ProducerOf(Graph& graph, TensorId tensor) {
  return *std::ranges::find_if(graph.ops, [&](const Op& op) { return std::ranges::contains(op.out, tensor); });
}

int ReaderCount(const Graph& graph, TensorId tensor) {
  int count = 0;
  for (const Op& op : graph.ops) count += std::ranges::count(op.in, tensor) + (op.finish.addend == tensor);
  return count;
}

// A window's chosen value is positive exactly when its maximum is. So the gate of a ReLU before a max pool can act
// on the smaller, pooled gradient, and the ReLU's output need not be kept for the backward pass.
void GateBeforeUnpooling(Graph& graph) {
  for (size_t i = 0; i + 1 < graph.ops.size(); ++i) {
    Op& unpool = graph.ops[i];
    Op& gate = graph.ops[i + 1];
    if (!unpool.Is<op::MaxPoolGradient>() || !gate.Is<op::Elementwise>() || gate.in[0] != unpool.out[0]) continue;
    const Op& pool = ProducerOf(graph, unpool.in[1]);
    if (gate.finish.gate != pool.in[0] || ReaderCount(graph, unpool.out[0]) != 1) continue;
    const TensorId gated = unpool.out[0];
    graph.tensors[gated].size = graph.tensors[unpool.in[0]].size;
    gate.finish.gate = pool.out[0];
    gate.in[0] = std::exchange(unpool.in[0], gated);
    unpool.out[0] = std::exchange(gate.out[0], gated);
    std::swap(unpool, gate);
  }
}

bool FoldIntoProducer(Graph& graph, const Op& elementwise) {
  const TensorId between = elementwise.in[0];
  Op& producer = ProducerOf(graph, between);
  const std::optional<Finish> both = Compose(producer.finish, elementwise.finish);
  if (!both || producer.out[0] != between || ReaderCount(graph, between) != 1) return false;
  for (const TensorId operand : {elementwise.finish.addend, elementwise.finish.gate}) {
    if (operand != kNoTensor && &ProducerOf(graph, operand) >= &producer) return false;
  }
  // A gate may read the masked tensor in place of the unmasked one, since its gradient has passed the same mask.
  const auto gated_by_it = [&](const Op& op) { return op.finish.gate == between; };
  if (!OnlyMasks(elementwise.finish) && std::ranges::any_of(graph.ops, gated_by_it)) return false;
  for (Op& op : graph.ops) {
    if (gated_by_it(op)) op.finish.gate = elementwise.out[0];
  }
  producer.finish = *both;
  producer.out[0] = elementwise.out[0];
  return true;
}

}  // namespace

void DropUnusedOps(Graph& graph) {
  std::vector<bool> read(graph.tensors.size());
  const auto needed = [&](TensorId id) {
    return id != kNoTensor && (read[id] || graph.tensors[id].storage == Storage::kGradient);
  };
  std::vector<Op> kept;
  for (; !graph.ops.empty(); graph.ops.pop_back()) {
    const Op& op = graph.ops.back();
    if (!op.Is<op::Loss>() && !op.Is<op::Output>() && std::ranges::none_of(op.out, needed)) continue;
    for (const TensorId id : op.in) {
      if (id != kNoTensor) read[id] = true;
    }
    if (op.finish.Adds()) read[op.finish.addend] = true;
    if (op.finish.Gates()) read[op.finish.gate] = true;
    kept.push_back(op);
  }
  graph.ops.assign(kept.rbegin(), kept.rend());
}

void FuseElementwiseOps(Graph& graph) {
  GateBeforeUnpooling(graph);
  for (auto op = graph.ops.begin(); op != graph.ops.end();) {
    op = op->Is<op::Elementwise>() && FoldIntoProducer(graph, *op) ? graph.ops.erase(op) : op + 1;
  }
}

}  // namespace halyard
