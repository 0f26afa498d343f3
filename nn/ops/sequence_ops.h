// Masks of padded sequences, and what reads them.
#pragma once

#include "nn/ops/operands.h"

namespace halyard::op {

// x -> mask: a line is a step, which is padding if all of its values equal `padding`.
struct FindSteps : Lines {
  float padding = 0;

  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const T* x = o.In(0, line * width);
    const float rounded = Wide(static_cast<T>(padding));
    float others = 0;
    HALYARD_REDUCTION(+ : others)
    for (int i = team.first; i < width; i += team.stride) others += Wide(x[i]) != rounded ? 1.0F : 0.0F;
    others = team.Sum(others);
    if (team.first == 0) o.Out(0)[line] = others > 0 ? 1.0F : 0.0F;
  }
};

// x, mask -> y: a line is a step, and padding becomes zeros.
struct KeepSteps : Lines {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const T* x = o.In(0, line * width);
    T* y = o.Out(0, line * width);
    const bool kept = o.Keeps(1, line);
    HALYARD_SIMD
    for (int i = team.first; i < width; i += team.stride) y[i] = OrZero(kept, x[i]);
  }
};

// scores, query mask?, key mask? -> y: [heads, queries, keys] for each example, with a line for each query. Scores
// that a query may see are scaled, and the others become `fill`.
struct MaskScores : Lines {
  int heads = 0;
  int queries = 0;
  bool causal = false;
  float scale = 1;
  float fill = 0;

  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const int query = static_cast<int>(line) % queries;
    const int64_t example = static_cast<int>(line) / queries / heads;
    const int seen = !o.Keeps(1, example * queries + query) ? 0 : causal ? query + 1 : width;
    const T* x = o.In(0, line * width);
    const bool all_keys = o.in[2] == nullptr;
    // Without a mask, any readable values keep the loop free of branches.
    const T* keys = all_keys ? x : o.In(2, example * width);
    T* y = o.Out(0, line * width);
    HALYARD_SIMD
    for (int i = team.first; i < width; i += team.stride) {
      const float score = Wide(x[i]) * scale;
      y[i] = ((i < seen) & (all_keys | (Wide(keys[i]) > 0))) ? score : fill;
    }
  }
};

// A line is an example of [steps, width] values.
struct OverSteps : Lines {
  int steps = 0;

  // One over the steps that are not padding. An example with none has an average of zero.
  template <typename T>
  HALYARD_PORTABLE float ShareOfOne(const Operands<T>& o, int mask, int64_t line) const {
    int kept = 0;
    for (int step = 0; step < steps; ++step) kept += o.Keeps(mask, line * steps + step);
    return kept > 0 ? 1.0F / kept : 0;
  }
};

// x, mask? -> y, sums (notes)
struct AverageSteps : OverSteps {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    float* sums = o.FloatsOut(1, line * width);
    for (int i = team.first; i < width; i += team.stride) sums[i] = 0;
    for (int64_t step = line * steps; step < (line + 1) * steps; ++step) {
      if (!o.Keeps(1, step)) continue;
      const T* x = o.In(0, step * width);
      HALYARD_SIMD
      for (int i = team.first; i < width; i += team.stride) sums[i] += Wide(x[i]);
    }
    const float share = ShareOfOne(o, 1, line);
    T* y = o.Out(0, line * width);
    HALYARD_SIMD
    for (int i = team.first; i < width; i += team.stride) y[i] = sums[i] * share;
  }
};

// dy, mask? -> dx
struct AverageStepsGradient : OverSteps {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const float share = ShareOfOne(o, 1, line);
    const T* dy = o.In(0, line * width);
    for (int64_t step = line * steps; step < (line + 1) * steps; ++step) {
      const float weight = o.Keeps(1, step) ? share : 0;
      T* dx = o.Out(0, step * width);
      HALYARD_SIMD
      for (int i = team.first; i < width; i += team.stride) dx[i] = Wide(dy[i]) * weight;
    }
  }
};

// x -> y, maxima (notes)
struct MaxOfSteps : OverSteps {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    float* maxima = o.FloatsOut(1, line * width);
    for (int i = team.first; i < width; i += team.stride) maxima[i] = -INFINITY;
    for (int64_t step = line * steps; step < (line + 1) * steps; ++step) {
      const T* x = o.In(0, step * width);
      HALYARD_SIMD
      for (int i = team.first; i < width; i += team.stride) {
        const float value = x[i], best = maxima[i];
        maxima[i] = value > best ? value : best;
      }
    }
    T* y = o.Out(0, line * width);
    HALYARD_SIMD
    for (int i = team.first; i < width; i += team.stride) y[i] = maxima[i];
  }
};

// dy, x, maxima -> dx, ties (notes). Steps that tie share the gradient, as in Keras.
struct MaxOfStepsGradient : OverSteps {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const T* dy = o.In(0, line * width);
    const float* maxima = o.FloatsIn(2, line * width);
    float* ties = o.FloatsOut(1, line * width);
    for (int i = team.first; i < width; i += team.stride) ties[i] = 0;
    for (int64_t step = line * steps; step < (line + 1) * steps; ++step) {
      const T* x = o.In(1, step * width);
      HALYARD_SIMD
      for (int i = team.first; i < width; i += team.stride) ties[i] += Wide(x[i]) == maxima[i] ? 1.0F : 0.0F;
    }
    for (int64_t step = line * steps; step < (line + 1) * steps; ++step) {
      const T* x = o.In(1, step * width);
      T* dx = o.Out(0, step * width);
      HALYARD_SIMD
      for (int i = team.first; i < width; i += team.stride)
        dx[i] = OrZero(Wide(x[i]) == maxima[i], Wide(dy[i]) / ties[i]);
    }
  }
};

}  // namespace halyard::op
