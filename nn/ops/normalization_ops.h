// Normalization that needs no sums over the batch. A line is the last axis.
#pragma once

#include "nn/normalization_math.h"
#include "nn/ops/operands.h"

namespace halyard::op {

struct Standardization : Lines {
  float epsilon = 0;

  // In two passes, which keeps the variance accurate whatever the mean.
  template <typename Team, typename T>
  HALYARD_PORTABLE Moments MomentsOfLine(const Team& team, const T* x) const {
    float sum = 0, squares = 0;
    HALYARD_REDUCTION(+ : sum)
    for (int i = team.first; i < width; i += team.stride) sum += Wide(x[i]);
    const float mean = team.Sum(sum) / width;
    HALYARD_REDUCTION(+ : squares)
    for (int i = team.first; i < width; i += team.stride) squares += (Wide(x[i]) - mean) * (Wide(x[i]) - mean);
    return {mean, team.Sum(squares) / width};
  }
};

// `values[i]`, or `absent` if there are none.
HALYARD_PORTABLE float ValueOr(const float* values, int i, float absent) {
  return values != nullptr ? values[i] : absent;
}

// x, gamma?, beta? -> y
struct LayerNorm : Standardization {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const T* x = o.In(0, line * width);
    const float *gamma = o.FloatsIn(1), *beta = o.FloatsIn(2);
    T* y = o.Out(0, line * width);
    const Moments moments = MomentsOfLine(team, x);
    const float mean = moments.mean, inverse = 1 / sqrtf(moments.variance + epsilon);
    HALYARD_SIMD
    for (int i = team.first; i < width; i += team.stride) {
      y[i] = (Wide(x[i]) - mean) * inverse * ValueOr(gamma, i, 1) + ValueOr(beta, i, 0);
    }
  }
};

// dy, x, gamma? -> dx, the terms whose sum over all lines is dgamma
struct LayerNormGradient : Standardization {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const T *dy = o.In(0, line * width), *x = o.In(1, line * width);
    const float* gamma = o.FloatsIn(2);
    T *dx = o.Out(0, line * width), *terms = o.Out(1, line * width);
    const Moments moments = MomentsOfLine(team, x);
    const float mean = moments.mean, inverse = 1 / sqrtf(moments.variance + epsilon);
    float sum = 0, products = 0;
    HALYARD_REDUCTION(+ : sum, products)
    for (int i = team.first; i < width; i += team.stride) {
      const float term = Wide(dy[i]) * (Wide(x[i]) - mean) * inverse, scale = ValueOr(gamma, i, 1);
      terms[i] = term;
      sum += Wide(dy[i]) * scale;
      products += term * scale;
    }
    const float shift = team.Sum(sum) / width, slope = team.Sum(products) / width * inverse;
    HALYARD_SIMD
    for (int i = team.first; i < width; i += team.stride) {
      dx[i] = (Wide(dy[i]) * ValueOr(gamma, i, 1) - shift - (Wide(x[i]) - mean) * slope) * inverse;
    }
  }
};

// dy, gamma?, moving variance -> dx, through a batch normalization that uses its moving statistics.
struct FrozenNormGradient : Standardization {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const T* dy = o.In(0, line * width);
    const float *gamma = o.FloatsIn(1), *variance = o.FloatsIn(2);
    T* dx = o.Out(0, line * width);
    HALYARD_SIMD
    for (int i = team.first; i < width; i += team.stride) {
      dx[i] = Wide(dy[i]) * ValueOr(gamma, i, 1) / sqrtf(variance[i] + epsilon);
    }
  }
};

}  // namespace halyard::op
