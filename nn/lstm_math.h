// An LSTM's cell for one unit, compiled for both the CPU and the GPU.
#pragma once

#include "nn/activation_math.h"

namespace halyard {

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
