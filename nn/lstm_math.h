// An LSTM's cell for one unit, compiled for both the CPU and the GPU.
#pragma once

#include <cstdint>
#include <cstring>

#include "base/portable.h"

namespace halyard {

// exp(x) to about two units in the last place, for |x| up to 80, beyond which it levels off. Unlike the library's,
// it vectorizes.
HALYARD_PORTABLE float BoundedExp(float x) {
  x = x < -80 ? -80 : x;
  x = x > 80 ? 80 : x;
  // Adding 1.5 * 2^23 rounds x / ln 2 to a whole number, and leaves that number in the low bits.
  constexpr float kRounder = 12582912;
  const float rounded = x * 1.44269504F + kRounder;
  const float whole = rounded - kRounder;
  const float r = x - whole * 0.693359375F + whole * 2.12194440e-4F;
  uint32_t bits = 0;
  memcpy(&bits, &rounded, sizeof bits);
  bits = (bits + 127) << 23;
  float power = 0;
  memcpy(&power, &bits, sizeof power);
  return power *
         (1 + r * (1 + r * (1.0F / 2 + r * (1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720)))))));
}

HALYARD_PORTABLE float Sigmoid(float x) { return 1 / (1 + BoundedExp(-x)); }
HALYARD_PORTABLE float Tanh(float x) { return 2 * Sigmoid(2 * x) - 1; }

struct LstmGates {
  float input;
  float forget;
  float candidate;
  float output;
};

// Activates the gates in place, advances the cell and returns the state.
HALYARD_PORTABLE float LstmCell(LstmGates& gates, float& cell) {
  gates = {Sigmoid(gates.input), Sigmoid(gates.forget), Tanh(gates.candidate), Sigmoid(gates.output)};
  cell = gates.forget * cell + gates.input * gates.candidate;
  return gates.output * Tanh(cell);
}

// Returns the gradient before the gates' activations, and takes `dcell` back one step.
HALYARD_PORTABLE LstmGates LstmCellGradient(const LstmGates& g, float cell_before, float cell, float dstate,
                                            float& dcell) {
  const float squashed = Tanh(cell);
  const float d = dcell + dstate * g.output * (1 - squashed * squashed);
  dcell = d * g.forget;
  return {d * g.candidate * g.input * (1 - g.input), d * cell_before * g.forget * (1 - g.forget),
          d * g.input * (1 - g.candidate * g.candidate), dstate * squashed * g.output * (1 - g.output)};
}

}  // namespace halyard
