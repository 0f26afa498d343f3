// Softmax and losses over one row, compiled for both the CPU and the GPU. `Team` is the threads that share the row:
// each visits the columns from team.first in steps of team.stride, and team.Sum and team.Max combine their results.
#pragma once

#include <cmath>

#include "nn/exponential.h"

// Lets the CPU's compiler reorder the next loop's reduction, and so vectorize it.
#ifdef __CUDACC__
#define HALYARD_REDUCTION(...)
#else
#define HALYARD_PRAGMA(...) _Pragma(#__VA_ARGS__)
#define HALYARD_REDUCTION(...) HALYARD_PRAGMA(omp simd reduction(__VA_ARGS__))
#endif

namespace halyard {

enum class LossKind : int { kSparseCrossEntropy, kCrossEntropy, kSquaredError };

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

struct RowScore {
  float loss;
  bool correct;
};

// Scores one example and writes `scale` times the loss's gradient. For cross-entropy `x` holds logits.
template <typename Team>
HALYARD_PORTABLE RowScore LossRow(const Team& team, LossKind kind, const float* x, const float* label, int width,
                                  float scale, float* dx) {
  const float max = RowMax(team, x, width);
  const int answer = kind == LossKind::kSparseCrossEntropy ? static_cast<int>(label[0])
                                                           : RowFind(team, label, width, RowMax(team, label, width));
  // With one output, Keras's accuracy is the binary one.
  const bool correct = width == 1 && kind == LossKind::kSquaredError ? (x[0] > 0.5F ? 1.0F : 0.0F) == label[0]
                                                                     : RowFind(team, x, width, max) == answer;
  float loss = 0;
  if (kind == LossKind::kSquaredError) {
    HALYARD_REDUCTION(+ : loss)
    for (int i = team.first; i < width; i += team.stride) {
      loss += (x[i] - label[i]) * (x[i] - label[i]);
      dx[i] = (x[i] - label[i]) * (2 * scale / width);
    }
    return {team.Sum(loss) / width, correct};
  }
  const float sum = RowExp(team, x, width, max, dx);
  const float log_sum = logf(sum);
  const float inverse = 1 / sum;
  if (kind == LossKind::kSparseCrossEntropy) {
    for (int i = team.first; i < width; i += team.stride) {
      dx[i] = (dx[i] * inverse - (i == answer ? 1.0F : 0.0F)) * scale;
    }
    return {log_sum - (x[answer] - max), correct};
  }
  float mass = 0;
  HALYARD_REDUCTION(+ : mass, loss)
  for (int i = team.first; i < width; i += team.stride) {
    mass += label[i];
    loss += label[i] * (log_sum - (x[i] - max));
  }
  mass = team.Sum(mass);
  for (int i = team.first; i < width; i += team.stride) dx[i] = (dx[i] * inverse * mass - label[i]) * scale;
  return {team.Sum(loss), correct};
}

}  // namespace halyard
