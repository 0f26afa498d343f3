#pragma once

#include "nn/activation_math.h"
#include "nn/ops/operands.h"

namespace halyard::op {

// x, dy? -> the function of x or, given dy, dx. The order of the values does not matter.
struct Activate : FlatLines {
  Function function{};
  float negative_slope = 0;

  // Finds its function first, so that the loops hold no branch.
  template <Function kFunction = Function{}, typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    if constexpr (kFunction != Function::kLast) {
      if (function != kFunction) return Run<static_cast<Function>(static_cast<int>(kFunction) + 1)>(team, line, o);
    }
    const int count = WidthOf(line);
    const T* x = o.In(0, line * width);
    T* y = o.Out(0, line * width);
    if (o.in[1] == nullptr) {
      HALYARD_SIMD
      for (int i = team.first; i < count; i += team.stride) y[i] = Value<kFunction>(x[i]);
      return;
    }
    const T* dy = o.In(1, line * width);
    HALYARD_SIMD
    for (int i = team.first; i < count; i += team.stride) y[i] = Wide(dy[i]) * Slope<kFunction>(x[i]);
  }

  template <Function kFunction>
  HALYARD_PORTABLE float Value(float x) const {
    return TangentOf<kFunction>(x, negative_slope).value;
  }
  template <Function kFunction>
  HALYARD_PORTABLE float Slope(float x) const {
    return TangentOf<kFunction>(x, negative_slope).slope;
  }
};

}  // namespace halyard::op
