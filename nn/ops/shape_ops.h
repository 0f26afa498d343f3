// Ops that only move values.
#pragma once

#include "nn/ops/operands.h"

namespace halyard::op {

template <typename Team, typename T>
HALYARD_PORTABLE void CopyRow(const Team& team, const T* from, int width, T* to) {
  HALYARD_SIMD
  for (int i = team.first; i < width; i += team.stride) to[i] = from[i];
}

// left, right -> y: each line is `left_width` values of the one, and then the rest from the other.
struct Join : Lines {
  int left_width = 0;

  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const int right_width = width - left_width;
    CopyRow(team, o.In(0, line * left_width), left_width, o.Out(0, line * width));
    CopyRow(team, o.In(1, line * right_width), right_width, o.Out(0, line * width + left_width));
  }
};

// x -> y: from [first, second, width] for each example to [second, first, width].
struct SwapAxes : Lines {
  int first = 0;
  int second = 0;

  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const int within = static_cast<int>(line) % (first * second);
    const int64_t target = line - within + within % second * first + within / second;
    CopyRow(team, o.In(0, line * width), width, o.Out(0, target * width));
  }
};

}  // namespace halyard::op
