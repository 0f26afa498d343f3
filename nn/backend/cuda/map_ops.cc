// Ops that run on the back end's own kernels.
#include "nn/backend/cuda/compiler.h"

namespace halyard::cuda {
namespace {

LaunchList::Step StepOfLines(const PortableOp& op, const std::vector<Operand>& in, const std::vector<Operand>& out) {
  return [=](const Lane& lane) {
    Addresses addresses = {};
    for (size_t i = 0; i < in.size(); ++i) addresses.in[i] = lane[in[i]];
    for (size_t i = 0; i < out.size(); ++i) addresses.out[i] = lane[out[i]];
    RunLines(lane, op, addresses);
  };
}

}  // namespace

void Compiler::Add(const op::LoadFeatures& input, const Op& op) {
  AddTailed({}, op, [=, row_bytes = examples_.row_bytes](const Lane& lane, const Tail& tail, void* x) {
    LoadFeatures(lane, input, row_bytes, tail, x);
  });
}

void Compiler::Add(const op::Elementwise&, const Op& op) {
  const Operand x = Of(op.in[0]);
  AddTailed({x}, op, [=](const Lane& lane, const Tail& tail, void* y) { ApplyTail(lane, lane[x], tail, y); });
}

void Compiler::Add(const op::ShiftChannels& shift, const Op& op) {
  const Operand x = Of(op.in[0]);
  AddTailed({x}, op,
            [=](const Lane& lane, const Tail& tail, void* y) { ShiftChannels(lane, shift, lane[x], tail, y); });
}

void Compiler::Add(const op::MaxPool& window, const Op& op) {
  const Operand x = Of(op.in[0]), choices = Of(op.out[1]);
  AddTailed({x, choices}, op, [=, before = handed_on_](const Lane& lane, const Tail& tail, void* y) {
    MaxPool(lane, window, lane[x], lane.As(before.bias), before.tail.finish.relu, tail, y, lane.As<uint16_t>(choices));
  });
}

void Compiler::Add(const op::MaxPoolGradient& window, const Op& op) {
  const Operand dy = Of(op.in[0]), choices = Of(op.in[1]);
  AddTailed({dy, choices}, op, [=](const Lane& lane, const Tail& tail, void* dx) {
    MaxPoolGradient(lane, window, lane[dy], lane.As<uint16_t>(choices), tail, dx);
  });
}

void Compiler::Add(const op::AveragePool& window, const Op& op) {
  const Operand x = Of(op.in[0]);
  AddTailed({x}, op, [=](const Lane& lane, const Tail& tail, void* y) { AveragePool(lane, window, lane[x], tail, y); });
}

void Compiler::Add(const op::AveragePoolGradient& window, const Op& op) {
  const Operand dy = Of(op.in[0]);
  AddTailed({dy}, op, [=](const Lane& lane, const Tail& tail, void* dx) {
    AveragePoolGradient(lane, window, lane[dy], tail, dx);
  });
}

void Compiler::Add(const op::BatchNorm& norm, const Op& op) {
  const Operand x = Of(op.in[0]), gamma = Of(op.in[1]), beta = Of(op.in[2]), mean = Of(op.in[3]),
                variance = Of(op.in[4]);
  const Operand moments = Of(op.out[1]), dmean = Of(op.out[2]), dvariance = Of(op.out[3]);
  PendingSums sums = std::exchange(taken_sums_, {});
  if (dmean.exists() && !sums.totals.exists()) {
    sums = NewSums(norm.channels, x);
    list_.Add({x}, [=, tail = PlainTail(SizeOf(op.in[0]))](const Lane& lane) {
      SumChannels(lane, norm.channels, lane[x], tail, sums.In(lane));
    });
  }
  AddTailed({x, moments}, op, [=](const Lane& lane, const Tail& tail, void* y) {
    Normalize(lane, {norm, lane[x], lane.As(gamma), lane.As<Moments>(moments), sums.In(lane)}, lane.As(beta),
              lane.As(mean), lane.As(variance), lane.As(dmean), lane.As(dvariance), tail, y);
  });
}

void Compiler::Add(const op::BatchNormGradient& norm, const Op& op) {
  const Operand dy = Of(op.in[0]), x = Of(op.in[1]), moments = Of(op.in[2]), gamma = Of(op.in[3]);
  PendingSums sums = std::exchange(taken_sums_, {});
  if (!sums.totals.exists()) {
    sums = NewSums(norm.channels, x, moments);
    const PendingTail before = handed_on_.DoesNothing() ? PendingTail{PlainTail(SizeOf(op.in[0]))} : handed_on_;
    list_.Add({dy, before.addend, before.gate, x, moments},
              [=](const Lane& lane) { SumChannels(lane, norm.channels, lane[dy], before.In(lane), sums.In(lane)); });
  }
  AddTailed({dy, x, moments}, op,
            [=, dgamma = Of(op.out[1]), dbeta = Of(op.out[2])](const Lane& lane, const Tail& tail, void* dx) {
              NormalizeGradient(lane, {norm, lane[x], lane.As(gamma), lane.As<Moments>(moments), sums.In(lane)},
                                lane[dy], lane.As(dgamma), lane.As(dbeta), tail, dx);
            });
}

void Compiler::Add(const op::Softmax& softmax, const Op& op) {
  const int64_t size = SizeOf(op.out[0]);
  const Operand x = Of(op.in[0]), y = Of(op.out[0]), scratch = list_.NewBuffer(3 * size * sizeof(float));
  list_.Add({x, y, scratch}, [=](const Lane& lane) {
    Softmax(lane, size / softmax.width, softmax.width, lane[x], lane.As(scratch), lane[y]);
  });
}

void Compiler::Add(const op::SoftmaxGradient& softmax, const Op& op) {
  const int64_t size = SizeOf(op.out[0]);
  const Operand dy = Of(op.in[0]), y = Of(op.in[1]), dx = Of(op.out[0]),
                scratch = list_.NewBuffer(3 * size * sizeof(float));
  list_.Add({dy, y, dx, scratch}, [=](const Lane& lane) {
    SoftmaxGradient(lane, size / softmax.width, softmax.width, lane[dy], lane[y], lane.As(scratch), lane[dx]);
  });
}

void Compiler::Add(const op::Loss& loss, const Op& op) {
  const Operand x = Of(op.in[0]), dx = Of(op.out[0]);
  const Operand scratch = list_.NewBuffer(3 * SizeOf(op.out[0]) * sizeof(float));
  const Operand predictions = list_.NewBuffer(SizeOf(op.out[0]) * sizeof(float)), penalty = Of(op.in[1]);
  const Operand results = list_.NewBuffer(int64_t{graph_.rows} * (1 + loss.metric_count) * sizeof(float));
  list_.Add({x, dx, scratch, predictions, results}, [=, rows = graph_.rows](const Lane& lane) {
    Loss(lane, rows, loss, lane.class_weights, lane[x], lane.As(scratch), lane.As(predictions), lane.As(results),
         lane[dx]);
  });
  list_.AddBranch({predictions, results, penalty}, [=](const Lane& lane) {
    SumScores(lane, loss, lane.As(predictions), lane.As(results), lane.As(penalty));
  });
}

void Compiler::Add(const op::Output&, const Op& op) {
  const Operand x = Of(op.in[0]);
  list_.Add({x}, [=, count = SizeOf(op.in[0])](const Lane& lane) { WriteOutputs(lane, count, lane[x]); });
}

void Compiler::AddLines(const PortableOp& op, const std::vector<Operand>& in, const std::vector<Operand>& out) {
  std::vector<Operand> uses = in;
  uses.append_range(out);
  list_.Add(uses, StepOfLines(op, in, out));
}

void Compiler::Add(const PortableOp& kind, const Op& op) {
  std::vector<Operand> in, out;
  for (const TensorId id : op.in) in.push_back(Of(id));
  for (const TensorId id : op.out) out.push_back(Of(id));
  AddLines(kind, in, out);
}

// The gradients may have been written on branches.
void Compiler::AddPenaltyGradients(const Op& op) {
  for (const Tensor& gradient : graph_.PenalizedBy(op)) {
    list_.AddAfterBranches({}, StepOfLines(op::PenaltyGradient{FlatLines::Of(gradient.size), gradient.regularizer},
                                           {{Operand::Home::kVariables, gradient.offset}},
                                           {{Operand::Home::kGradients, gradient.offset}}));
  }
}

}  // namespace halyard::cuda
