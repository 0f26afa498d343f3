// Softmax and its parts over one row, compiled for both the CPU and the GPU. `Team` is the threads that share the row:
// each visits the columns from team.first in steps of team.stride, and team.Sum and team.Max combine their results.
#pragma once

#include <cmath>

#include "nn/exponential.h"

// These let the CPU's compiler vectorize the next loop: its turns are independent, but for any sum or maximum that is
// named, which may be reordered.
#ifdef __CUDACC__
#define HALYARD_SIMD
#define HALYARD_REDUCTION(...)
#else
#define HALYARD_PRAGMA(...) _Pragma(#__VA_ARGS__)
#define HALYARD_SIMD HALYARD_PRAGMA(omp simd)
#define HALYARD_REDUCTION(...) HALYARD_PRAGMA(omp simd reduction(__VA_ARGS__))
#endif

namespace halyard {

struct OneThread {
  static constexpr int first = 0;
  static constexpr int stride = 1;
  HALYARD_PORTABLE float Sum(float x) const { return x; }
  HALYARD_PORTABLE float Max(float x) const { return x; }
};

template <typename Team>
HALYARD_PORTABLE float RowMax(const Team& team, const float* x, int width) {
  float max = -INFINITY;
  HALYARD_REDUCTION(max : max)
  for (int i = team.first; i < width; i += team.stride) max = x[i] > max ? x[i] : max;
  return team.Max(max);
}

// The first column that holds `max`.
template <typename Team>
HALYARD_PORTABLE int RowFind(const Team& team, const float* x, int width, float max) {
  int found = width;
  HALYARD_REDUCTION(min : found)
  for (int i = team.first; i < width; i += team.stride) {
    const int candidate = x[i] == max ? i : width;
    found = candidate < found ? candidate : found;
  }
  return static_cast<int>(-team.Max(-static_cast<float>(found)));
}

// Writes exp(x - max) and returns the sum.
template <typename Team>
HALYARD_PORTABLE float RowExp(const Team& team, const float* x, int width, float max, float* out) {
  float sum = 0;
  HALYARD_REDUCTION(+ : sum)
  for (int i = team.first; i < width; i += team.stride) sum += out[i] = BoundedExp(x[i] - max);
  return team.Sum(sum);
}

template <typename Team>
HALYARD_PORTABLE void SoftmaxRow(const Team& team, const float* x, int width, float* y) {
  const float inverse = 1 / RowExp(team, x, width, RowMax(team, x, width), y);
  for (int i = team.first; i < width; i += team.stride) y[i] *= inverse;
}

template <typename Team>
HALYARD_PORTABLE void SoftmaxGradientRow(const Team& team, const float* dy, const float* y, int width, float* dx) {
  float dot = 0;
  HALYARD_REDUCTION(+ : dot)
  for (int i = team.first; i < width; i += team.stride) dot += dy[i] * y[i];
  dot = team.Sum(dot);
  for (int i = team.first; i < width; i += team.stride) dx[i] = y[i] * (dy[i] - dot);
}

}  // namespace halyard
