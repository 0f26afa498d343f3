// Convolution and pooling.
#include "nn/backend/cpu/compiler.h"
#include "nn/backend/cpu/kernels.h"

namespace halyard::cpu {

void Compiler::Add(const op::Conv& window, const Op& op) {
  if (SuitsWinograd(window)) return AddWinograd({rows_, window}, /*backward=*/false, op);
  Held(op.out[0], part_) = {dnn_.Conv(rows_, window, CopiesOf(op.in[0]), Plain(op.in[1]), Plain(op.in[2]), TakeRelu())};
}

void Compiler::Add(const op::ConvInputGradient& window, const Op& op) {
  if (SuitsWinograd(window)) return AddWinograd(Winograd{rows_, window}.Backward(), /*backward=*/true, op);
  Held(op.out[0], part_) = {dnn_.ConvInputGradient(rows_, window, CopiesOf(op.in[0]), Plain(op.in[1]))};
}

void Compiler::Add(const op::ConvKernelGradient& window, const Op& op) {
  // Each tile after the first adds its share.
  Place shares[] = {Plain(op.out[0]), Plain(op.out[1])};
  for (int i = 0; i < 2 && part_.begin > 0 && shares[i].exists(); ++i) {
    shares[i] = steps_.NewBuffer(graph_.tensors[op.out[i]].size * sizeof(float));
  }
  if (SuitsWinograd(window)) {
    AddWinogradKernelGradient({rows_, window}, op, shares[0], shares[1]);
  } else {
    dnn_.ConvKernelGradient(rows_, window, CopiesOf(op.in[0]), CopiesOf(op.in[1]), shares[0], shares[1]);
  }
  for (int i = 0; i < 2 && part_.begin > 0 && shares[i].exists(); ++i) {
    steps_.Add({shares[i]}, [share = shares[i], sum = Plain(op.out[i]), size = graph_.tensors[op.out[i]].size](
                                const Frame& frame) { AddInto(frame[share], frame[sum], size); });
  }
}

// Pooling reads a convolution's format as it is and writes the graph's, which saves reordering the larger image.
void Compiler::Add(const op::MaxPool& window, const Op& op) {
  const Stored x = Blocked(op.in[0], window.in_channels);
  pooled_from_[{op.out[1], part_.begin}] = x;
  const int block = BlockOf(x, window.in_channels);
  const Place y = New(op.out[0]);
  const Place choices = NewNotes(op.out[1]);
  const int64_t large = x.floats / rows_;
  const int64_t small = WidthOf(op.out[0]);
  steps_.AddLoop({x.place, y, choices}, rows_, x.floats, [=](const Frame& frame, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      MaxPool(window, block, frame[x.place] + row * large, frame[y] + row * small,
              reinterpret_cast<uint16_t*>(frame[choices]) + row * small);
    }
  });
}

void Compiler::Add(const op::MaxPoolGradient& window, const Op& op) {
  const Stored& x = pooled_from_[{op.in[1], part_.begin}];
  const int block = BlockOf(x, window.in_channels);
  const Place dy = Plain(op.in[0]);
  const Place choices = Plain(op.in[1]);
  const Place dx = NewLike(op.out[0], x);
  const int64_t large = x.floats / rows_;
  const int64_t small = WidthOf(op.in[0]);
  steps_.AddLoop({dy, choices, dx}, rows_, x.floats, [=](const Frame& frame, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      MaxPoolGradient(window, block, frame[dy] + row * small, reinterpret_cast<uint16_t*>(frame[choices]) + row * small,
                      frame[dx] + row * large);
    }
  });
}

void Compiler::Add(const op::AveragePool& window, const Op& op) {
  const Stored x = Blocked(op.in[0], window.in_channels);
  const Place y = New(op.out[0]);
  steps_.AddLoop({x.place, y}, rows_, x.floats,
                 [=, block = BlockOf(x, window.in_channels), large = x.floats / rows_, small = WidthOf(op.out[0])](
                     const Frame& frame, int64_t begin, int64_t end) {
                   for (int64_t row = begin; row < end; ++row) {
                     AveragePool(window, block, frame[x.place] + row * large, frame[y] + row * small);
                   }
                 });
}

void Compiler::Add(const op::AveragePoolGradient& window, const Op& op) {
  const Place dy = Plain(op.in[0]);
  const Place dx = New(op.out[0]);
  const int64_t large = WidthOf(op.out[0]);
  steps_.AddLoop({dy, dx}, rows_, rows_ * large,
                 [=, small = WidthOf(op.in[0])](const Frame& frame, int64_t begin, int64_t end) {
                   for (int64_t row = begin; row < end; ++row) {
                     AveragePoolGradient(window, frame[dy] + row * small, frame[dx] + row * large);
                   }
                 });
}

}  // namespace halyard::cpu
