// What a regularizer adds to the loss and to a variable's gradient.
#pragma once

#include "nn/ops/operands.h"

namespace halyard {

// l1 * sum(|w|) + l2 * sum(w * w)
struct Regularizer {
  float l1 = 0;
  float l2 = 0;

  bool Acts() const { return l1 != 0 || l2 != 0; }
};

// The model's penalty is kept as this many partial sums, one for each line.
inline constexpr int kPenaltyParts = 64;

namespace op {

// variable, the parts so far? -> parts (notes)
struct Penalty : FlatLines {
  Regularizer regularizer;

  static Penalty Of(int64_t size, Regularizer regularizer) {
    return {{{kPenaltyParts, static_cast<int>(DivideUp<int64_t>(size, kPenaltyParts))}, size}, regularizer};
  }

  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const int count = WidthOf(line);
    const float* w = o.FloatsIn(0, count > 0 ? line * width : 0);
    float sum = 0;
    HALYARD_REDUCTION(+ : sum)
    for (int i = team.first; i < count; i += team.stride)
      sum += regularizer.l1 * fabsf(w[i]) + regularizer.l2 * w[i] * w[i];
    sum = team.Sum(sum);
    if (team.first == 0) o.FloatsOut(0)[line] = sum + (o.in[1] != nullptr ? o.FloatsIn(1)[line] : 0);
  }
};

// variable -> its gradient, which it adds the slot's share to. It is in no graph: a back end runs it after any op
// that writes a gradient with a regularizer.
struct PenaltyGradient : FlatLines {
  Regularizer regularizer;

  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const int count = WidthOf(line);
    const float share = o.batch.rows * o.batch.gradient_scale;
    const float l1 = share * regularizer.l1, l2 = 2 * share * regularizer.l2;
    const float* w = o.FloatsIn(0, line * width);
    float* gradient = o.FloatsOut(0, line * width);
    HALYARD_SIMD
    for (int i = team.first; i < count; i += team.stride) {
      gradient[i] += l2 * w[i] + (w[i] > 0 ? l1 : 0) - (w[i] < 0 ? l1 : 0);
    }
  }
};

}  // namespace op
}  // namespace halyard
