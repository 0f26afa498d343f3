// Ops that run on the back end's own kernels.
#include "nn/backend/cuda/compiler.h"

namespace halyard::cuda {
namespace {

// NormOperands, before they have addresses.
struct PendingNorm {
  NormOperands In(const Lane& lane) const {
    return {norm,
            rows,
            lane[x],
            lane.As(gamma),
            lane.As<Moments>(moments),
            lane.As<ChannelMap>(maps),
            {lane.As(scratch.first), lane.As<unsigned>(scratch.second)}};
  }

  Normalization norm;
  int rows;
  Operand x, gamma, moments, maps;
  std::pair<Operand, Operand> scratch;
};

}  // namespace

void Compiler::Add(const op::LoadFeatures&, const Op& op) {
  AddTailed({}, op,
            [bytes = examples_.feature_type == ElementType::kUint8](const Lane& lane, const Tail& tail, void* x) {
              LoadFeatures(lane, bytes, tail, x);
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
  const PendingNorm p = {norm,
                         graph_.rows,
                         Of(op.in[0]),
                         Of(op.in[1]),
                         Of(op.out[1]),
                         list_.NewBuffer(norm.channels * sizeof(ChannelMap)),
                         NewColumnScratch(graph_.rows * norm.pixels, norm.channels)};
  const Operand beta = Of(op.in[2]), mean = Of(op.in[3]), variance = Of(op.in[4]), dmean = Of(op.out[2]),
                dvariance = Of(op.out[3]);
  AddTailed({p.x, p.moments, p.maps, p.scratch.first}, op, [=](const Lane& lane, const Tail& tail, void* y) {
    FindNormalizingMaps(lane, p.In(lane), lane.As(beta), lane.As(mean), lane.As(variance), lane.As(dmean),
                        lane.As(dvariance));
    MapChannels(lane, norm.channels, lane.As<ChannelMap>(p.maps), lane[p.x], nullptr, tail, y);
  });
}

void Compiler::Add(const op::BatchNormGradient& norm, const Op& op) {
  const PendingNorm p = {norm,
                         graph_.rows,
                         Of(op.in[1]),
                         Of(op.in[3]),
                         Of(op.in[2]),
                         list_.NewBuffer(norm.channels * sizeof(ChannelMap)),
                         NewColumnScratch(graph_.rows * norm.pixels, norm.channels)};
  const Operand dy = Of(op.in[0]), dgamma = Of(op.out[1]), dbeta = Of(op.out[2]);
  const PendingTail before = handed_on_;
  AddTailed({dy, before.addend, before.gate, p.x, p.moments, p.maps, p.scratch.first}, op,
            [=](const Lane& lane, const Tail& tail, void* dx) {
              FindGradientMaps(lane, p.In(lane), lane[dy], before.In(lane), lane.As(dgamma), lane.As(dbeta));
              MapChannels(lane, norm.channels, lane.As<ChannelMap>(p.maps), lane[p.x], lane[dy], tail, dx);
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
  const Operand scores = list_.NewBuffer(graph_.rows * sizeof(RowScore));
  list_.Add({x, dx, scratch, scores}, [=, rows = graph_.rows, label_width = examples_.label_width](const Lane& lane) {
    Loss(lane, rows, loss, label_width, lane[x], lane.As(scratch), lane.As<RowScore>(scores), lane[dx]);
  });
  list_.AddBranch({scores}, [=](const Lane& lane) { SumScores(lane, lane.As<RowScore>(scores)); });
}

}  // namespace halyard::cuda
