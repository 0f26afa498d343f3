// Products of every pair among an example's vectors. A line is an example.
#pragma once

#include "nn/ops/operands.h"

namespace halyard::op {

// Of `width` values each.
struct OverVectors : Lines {
  int vectors = 0;

  HALYARD_PORTABLE static int PairsOf(int vectors) { return vectors * (vectors - 1) / 2; }
};

// x -> y, sums (notes): the sum of the pairs' dot products, which is that of each vector with those before it.
struct SumOfPairs : OverVectors {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const T* x = o.In(0, line * vectors * width);
    float* sums = o.FloatsOut(1, line * width);
    for (int i = team.first; i < width; i += team.stride) sums[i] = 0;
    float total = 0;
    for (int vector = 0; vector < vectors; ++vector, x += width) {
      HALYARD_REDUCTION(+ : total)
      for (int i = team.first; i < width; i += team.stride) {
        total += Wide(x[i]) * sums[i];
        sums[i] += Wide(x[i]);
      }
    }
    total = team.Sum(total);
    if (team.first == 0) o.Out(0)[line] = total;
  }
};

// dy, x, sums -> dx
struct SumOfPairsGradient : OverVectors {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const float dy = Wide(o.In(0)[line]);
    const float* sums = o.FloatsIn(2, line * width);
    for (int64_t vector = line * vectors; vector < (line + 1) * vectors; ++vector) {
      const T* x = o.In(1, vector * width);
      T* dx = o.Out(0, vector * width);
      HALYARD_SIMD
      for (int i = team.first; i < width; i += team.stride) dx[i] = dy * (sums[i] - Wide(x[i]));
    }
  }
};

// x -> y: the values below the diagonal of a square matrix with `vectors` rows, row after row. `width` is their number.
struct LowerTriangle : OverVectors {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    for (int row = 1; row < vectors; ++row) {
      const T* x = o.In(0, (line * vectors + row) * vectors);
      T* y = o.Out(0, line * width + PairsOf(row));
      HALYARD_SIMD
      for (int i = team.first; i < row; i += team.stride) y[i] = x[i];
    }
  }
};

// y -> x: the symmetric matrix with that lower triangle, and zeros on its diagonal.
struct Mirror : OverVectors {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    T* x = o.Out(0, line * vectors * vectors);
    for (int row = 0; row < vectors; ++row) {
      const T* y = o.In(0, line * width + PairsOf(row));
      for (int i = team.first; i < row; i += team.stride) x[row * vectors + i] = x[i * vectors + row] = y[i];
      if (team.first == 0) x[row * vectors + row] = 0.0F;
    }
  }
};

}  // namespace halyard::op
