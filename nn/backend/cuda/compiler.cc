#include "nn/backend/cuda/compiler.h"

#include <algorithm>

namespace halyard::cuda {
namespace {

// Smaller parts of the gradient are not worth a copy or an update of their own.
constexpr int64_t kLeastMilestoneFloats = 1 << 18;

int UseCount(const Graph& graph, TensorId id) {
  int count = 0;
  for (const Op& op : graph.ops) {
    count += std::ranges::count(op.in, id) + (op.finish.gate == id) + (op.finish.addend == id);
  }
  return count;
}

}  // namespace

Tail Compiler::PendingTail::In(const Lane& lane) const {
  Tail bound = tail;
  bound.addend = lane[addend];
  bound.gate = lane[gate];
  bound.bias = lane.As(bias);
  return bound;
}

ChannelSums Compiler::PendingSums::In(const Lane& lane) const {
  return totals.exists() ? ChannelSums{lane.As<double>(totals) + offset, lane[x], lane.As<Moments>(moments)}
                         : ChannelSums();
}

void Compiler::Compile() {
  ClearTotals();
  PrepareKernels();
  int64_t announced = 0;
  for (const Tensor& tensor : graph_.tensors) {
    announced = std::max(announced, tensor.storage == Storage::kGradient ? tensor.offset + tensor.size : 0);
  }
  const std::vector<int64_t> final_from = graph_.FinalFrom(/*or_reads=*/true);
  for (const Op& op : graph_.ops) {
    tail_ = {op.out[0] != kNoTensor ? PlainTail(SizeOf(op.out[0])) : Tail(), Of(op.finish.addend), Of(op.finish.gate)};
    tail_.tail.finish = op.finish;
    std::visit([&](const auto& kind) { Add(kind, op); }, op.kind);
    ApplyOrHandOn(op, &op == &graph_.ops.back() ? nullptr : &op + 1);
    AddPenaltyGradients(op);
    const int64_t from = final_from[&op - graph_.ops.data()];
    if (from > 0 && announced - from >= kLeastMilestoneFloats) list_.AddMilestone(announced = from);
  }
}

Operand Compiler::Of(TensorId id) {
  if (id == kNoTensor) return {};
  const Tensor& tensor = graph_.tensors[id];
  if (tensor.storage == Storage::kVariable) return {Operand::Home::kVariables, tensor.offset};
  if (tensor.storage == Storage::kGradient) return {Operand::Home::kGradients, tensor.offset};
  if (!buffers_[id].exists()) {
    buffers_[id] =
        list_.NewBuffer(tensor.storage == Storage::kNotes ? tensor.size * sizeof(float) : BytesFor(tensor.size));
  }
  return buffers_[id];
}

Operand Compiler::Weights(TensorId id) const {
  return id == kNoTensor ? Operand() : Operand{Operand::Home::kVariablesAsActivations, graph_.tensors[id].offset};
}

void Compiler::AddTailed(std::vector<Operand> uses, const Op& op, TailedStep step) {
  const Operand out = Of(op.out[0]);
  uses.insert(uses.end(), {out, tail_.addend, tail_.gate});
  list_.Add(uses, [out, step = std::move(step), tail = std::exchange(tail_, {})](const Lane& lane) {
    step(lane, tail.In(lane), lane[out]);
  });
}

void Compiler::ApplyOrHandOn(const Op& op, const Op* next) {
  handed_on_ = {};
  if (tail_.DoesNothing()) return;
  if (next != nullptr && !next->in.empty() && next->in[0] == op.out[0]) {
    Finish beyond_relu = tail_.tail.finish;
    beyond_relu.relu = false;
    const bool pooled = next->Is<op::MaxPool>() && beyond_relu.DoesNothing() && UseCount(graph_, op.out[0]) == 1;
    if (pooled || next->Is<op::BatchNormGradient>()) {
      handed_on_ = tail_;
      return;
    }
  }
  AddTailed({}, op, [](const Lane& lane, const Tail& tail, void* out) { ApplyTail(lane, out, tail, out); });
}

// All totals share one buffer, so that one launch clears them. It has room for every op that may need some.
void Compiler::ClearTotals() {
  int64_t channels = 0;
  for (const Op& op : graph_.ops) {
    if (const Normalization* norm = op.As<Normalization>()) channels += norm->channels;
    const bool sums_bias = op.Is<op::DenseKernelGradient>() || op.Is<op::ConvKernelGradient>();
    if (op.Is<op::BiasGradient>()) channels += SizeOf(op.out[0]);
    if (sums_bias && op.out[1] != kNoTensor) channels += SizeOf(op.out[1]);
  }
  if (channels == 0 || graph_.pass != Pass::kTraining) return;
  totals_ = list_.NewLastingBuffer(2 * kTotalCopies * channels * sizeof(double));
  list_.Add({}, [used = totals_used_, totals = totals_](const Lane& lane) {
    if (*used > 0) Clear(lane, lane.As<double>(totals), *used);
  });
}

Compiler::PendingSums Compiler::NewSums(int channels, Operand x, Operand moments) {
  return {totals_, x, moments, std::exchange(*totals_used_, *totals_used_ + 2 * kTotalCopies * channels)};
}

Compiler::PendingSums Compiler::SumsForNextOp(const Op& op, int channels) {
  if (&op == &graph_.ops.back()) return {};
  const Op& next = (&op)[1];
  const Normalization* norm = next.As<Normalization>();
  if (norm == nullptr || norm->channels != channels || next.in[0] != op.out[0] || !totals_.exists()) return {};
  // A frozen layer uses its moving statistics.
  if (next.Is<op::BatchNorm>() && next.out[2] == kNoTensor) return {};
  // A convolution's output is near enough to zero to need no pivot.
  return taken_sums_ = next.Is<op::BatchNorm>() ? NewSums(channels) : NewSums(channels, Of(next.in[1]), Of(next.in[2]));
}

void Compiler::AddBiasGradient(TensorId dy, TensorId dbias) {
  if (dbias == kNoTensor) return;
  const int channels = SizeOf(dbias);
  if (const Product size = {SizeOf(dy) / channels, 0, channels}; size.rows <= kMostRowsInOneBlock) {
    return list_.AddBranch({Of(dy)}, [=, values = Of(dy), out = Of(dbias)](const Lane& lane) {
      ThinGradient(lane, size, nullptr, lane[values], nullptr, lane.As(out));
    });
  }
  list_.AddBranch({Of(dy)}, [=, values = Of(dy), tail = PlainTail(SizeOf(dy)), sums = NewSums(channels),
                             out = Of(dbias)](const Lane& lane) {
    SumChannels(lane, channels, lane[values], tail, sums.In(lane));
    PlainTotals(lane, sums.In(lane).totals, channels, lane.As(out));
  });
}

}  // namespace halyard::cuda
