// One step of a GRU, with a line for each example. These are in no graph: a back end runs them between the products of
// op::Gru and op::GruGradient. The loops load operands that the first step lacks and then discard them, which keeps
// them free of branches.
#pragma once

#include "nn/activation_math.h"
#include "nn/ops/operands.h"

namespace halyard::op {

// `width` is the number of units.
struct RecurrentStep : Lines {
  int steps = 0;
  int step = 0;
  bool sequences = false;
};

// inputs, state x recurrent kernel (floats), mask?, recurrent bias? -> y, states, gates, state.
// Gates are noted as update, reset, candidate, and the product that the reset gate scales.
struct GruStep : RecurrentStep {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const int n = width;
    const int64_t at = line * steps + step;
    const bool first = step == 0, kept = o.Keeps(2, at), biased = o.in[3] != nullptr;
    const T* inputs = o.In(0, at * 3 * n);
    const float* product = o.FloatsIn(1, line * 3 * n);
    const float* bias = biased ? o.FloatsIn(3) : product;
    T *y = o.Out(0, (sequences ? at : line) * n), *states = o.Out(1, at * n), *state = o.Out(3, line * n);
    float* gates = o.FloatsOut(2, at * 4 * n);
    HALYARD_SIMD
    for (int i = team.first; i < n; i += team.stride) {
      const float before = OrZero(!first, state[i]);
      const float update = Sigmoid(Wide(inputs[i]) + OrZero(!first, product[i]) + OrZero(biased, bias[i]));
      const float reset = Sigmoid(Wide(inputs[n + i]) + OrZero(!first, product[n + i]) + OrZero(biased, bias[n + i]));
      const float recalled = OrZero(!first, product[2 * n + i]) + OrZero(biased, bias[2 * n + i]);
      const float candidate = Tanh(Wide(inputs[2 * n + i]) + reset * recalled);
      // Padding holds the update gate shut, which also carries the gradient past it.
      const float held = OrZero(kept, update) + OrZero(!kept, 1);
      const float after = held * before + (1 - held) * candidate;
      gates[i] = held, gates[n + i] = reset, gates[2 * n + i] = candidate, gates[3 * n + i] = recalled;
      states[i] = before, state[i] = after, y[i] = after;
    }
  }
};

// dy, dproduct x recurrent kernel' (floats), gates, states -> dinputs, dproducts, the gradient that passes the update
// gate (floats), this step's dproduct
struct GruStepGradient : RecurrentStep {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const int n = width;
    const int64_t at = line * steps + step;
    const bool last = step + 1 == steps, given = sequences || last;
    const T *dy = o.In(0, (sequences ? at : line) * n), *states = o.In(3, at * n);
    const float *product = o.FloatsIn(1, line * n), *gates = o.FloatsIn(2, at * 4 * n);
    T *dinputs = o.Out(0, at * 3 * n), *dproducts = o.Out(1, at * 3 * n), *dproduct = o.Out(3, line * 3 * n);
    float* passed = o.FloatsOut(2, line * n);
    HALYARD_SIMD
    for (int i = team.first; i < n; i += team.stride) {
      const float update = gates[i], reset = gates[n + i], candidate = gates[2 * n + i], recalled = gates[3 * n + i];
      const float dstate = OrZero(given, dy[i]) + OrZero(!last, product[i] + passed[i]);
      const float dupdate = dstate * (Wide(states[i]) - candidate) * update * (1 - update);
      const float dcandidate = dstate * (1 - update) * (1 - candidate * candidate);
      const float dreset = dcandidate * recalled * reset * (1 - reset), drecalled = dcandidate * reset;
      passed[i] = dstate * update;
      dinputs[i] = dupdate, dinputs[n + i] = dreset, dinputs[2 * n + i] = dcandidate;
      dproducts[i] = dupdate, dproducts[n + i] = dreset, dproducts[2 * n + i] = drecalled;
      dproduct[i] = dupdate, dproduct[n + i] = dreset, dproduct[2 * n + i] = drecalled;
    }
  }
};

}  // namespace halyard::op
