#include "nn/backend/cuda/compiler.h"

#include <algorithm>

namespace halyard::cuda {
namespace {

// Smaller parts of the gradient are not worth a copy or an update of their own.
constexpr int64_t kLeastMilestoneFloats = 1 << 18;

int UseCount(const Graph& graph, TensorId id) {
  int count = 0;
  for (const Op& op : graph.ops)
    count += std::ranges::count(op.in, id) + (op.finish.gate == id) + (op.finish.addend == id);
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

void Compiler::Compile() {
  PrepareKernels();
  int64_t announced = 0;
  for (const Tensor& tensor : graph_.tensors)
    announced = std::max(announced, tensor.storage == Storage::kGradient ? tensor.offset + tensor.size : 0);
  std::optional<int64_t> final_from;
  for (const Op& op : graph_.ops) {
    // A layer's variables are read until its input's gradient is done, which is just before the next layer's turn.
    const bool reads_variables = std::ranges::any_of(op.in, [&](TensorId id) {
      return id != kNoTensor && graph_.tensors[id].storage == Storage::kVariable && final_from &&
             graph_.tensors[id].offset >= *final_from;
    });
    if (final_from && !reads_variables && announced - *final_from >= kLeastMilestoneFloats && *final_from > 0) {
      list_.AddMilestone(announced = *final_from);
    }
    tail_ = {PlainTail(SizeOf(op.out[0])), Of(op.finish.addend), Of(op.finish.gate)};
    tail_.tail.finish = op.finish;
    std::visit([&](const auto& kind) { Add(kind, op); }, op.kind);
    ApplyOrHandOn(op, &op == &graph_.ops.back() ? nullptr : &op + 1);
    if (const std::optional<int64_t> from = graph_.GradientsFinalAfter(op)) final_from = from;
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

std::pair<Operand, Operand> Compiler::NewColumnScratch(int64_t rows, int columns) {
  return {list_.NewBuffer(ColumnScratch::PartialBytes(rows, columns)),
          list_.NewLastingBuffer(ColumnScratch::CounterBytes(columns))};
}

void Compiler::AddBiasGradient(Operand dy, int64_t rows, TensorId dbias) {
  if (dbias == kNoTensor) return;
  const int columns = SizeOf(dbias);
  const auto scratch = NewColumnScratch(rows, columns);
  list_.AddBranch({dy, scratch.first}, [=, sums = Of(dbias)](const Lane& lane) {
    SumColumns(lane, rows, columns, lane[dy], {lane.As(scratch.first), lane.As<unsigned>(scratch.second)},
               lane.As(sums));
  });
}

}  // namespace halyard::cuda
