// Ops that are mostly matrix products.
#include "nn/backend/cpu/compiler.h"
#include "nn/backend/cpu/kernels.h"

namespace halyard::cpu {

void Compiler::Add(const op::Dense& product, const Op& op) {
  dnn_.Dense(product, Plain(op.in[0]), Plain(op.in[1]), Plain(op.in[2]), TakeRelu(), New(op.out[0]));
}

void Compiler::Add(const op::DenseInputGradient& product, const Op& op) {
  dnn_.DenseInputGradient(product, Plain(op.in[0]), Plain(op.in[1]), New(op.out[0]));
}

void Compiler::Add(const op::DenseKernelGradient& product, const Op& op) {
  const Place dy = Plain(op.in[1]);
  dnn_.DenseKernelGradient(product, Plain(op.in[0]), dy, Plain(op.out[0]));
  if (const Place dbias = Plain(op.out[1]); dbias.exists()) {
    steps_.AddLoop({dy}, product.out, product.rows * product.out, [=](const Frame& frame, int64_t begin, int64_t end) {
      SumColumns(frame[dy], product.rows, product.out, begin, end, frame[dbias]);
    });
  }
}

// The notes hold one step after another, and `state` is the current step's, so each product is of plain matrices.
void Compiler::Add(const op::Lstm& lstm, const Op& op) {
  const int64_t units = lstm.units;
  const int64_t step_size = rows_ * units;
  const Place inputs = Plain(op.in[0]);
  const Place y = New(op.out[0]);
  const Place states = New(op.out[1]);
  const Place gates = NewNotes(op.out[2]);
  const Place cells = NewNotes(op.out[3]);
  const Place state = steps_.NewBuffer(step_size * sizeof(float));
  for (int64_t step = 0; step < lstm.steps; ++step) {
    const Place step_gates = {gates.storage, gates.at, step * 4 * step_size};
    if (step > 0) dnn_.Dense({rows_, units, 4 * units}, state, Plain(op.in[1]), {}, false, step_gates);
    steps_.AddLoop({inputs, y, states, gates, cells, state}, rows_, 16 * step_size,
                   [=](const Frame& frame, int64_t begin, int64_t end) {
                     for (int64_t row = begin; row < end; ++row) {
                       const int64_t at = (row * lstm.steps + step) * units;
                       float* own_state = frame[state] + row * units;
                       float* own_gates = frame[step_gates] + row * 4 * units;
                       float* cell = frame[cells] + step * step_size + row * units;
                       if (step == 0) {
                         std::fill_n(own_state, units, 0.0F);
                         std::fill_n(own_gates, 4 * units, 0.0F);
                       }
                       std::copy_n(own_state, units, frame[states] + at);
                       // The first step's state is zeros, as its cell is.
                       LstmStep(units, frame[inputs] + 4 * at, own_gates, step == 0 ? own_state : cell - step_size,
                                cell, own_state);
                       if (lstm.sequences || step + 1 == lstm.steps) {
                         std::copy_n(own_state, units, frame[y] + (lstm.sequences ? at : row * units));
                       }
                     }
                   });
  }
}

void Compiler::Add(const op::LstmGradient& lstm, const Op& op) {
  const int64_t units = lstm.units;
  const int64_t step_size = rows_ * units;
  const Place dy = Plain(op.in[0]);
  const Place gates = Plain(op.in[2]);
  const Place cells = Plain(op.in[3]);
  const Place dinputs = New(op.out[0]);
  const auto buffer = [&](int64_t floats) { return steps_.NewBuffer(floats * sizeof(float)); };
  const Place dstate = buffer(step_size), dcell = buffer(step_size), dgates = buffer(4 * step_size),
              zeros = buffer(units);
  steps_.Add({dstate, dcell, zeros}, [=](const Frame& frame) {
    for (const Place cleared : {dstate, dcell}) std::fill_n(frame[cleared], step_size, 0.0F);
    std::fill_n(frame[zeros], units, 0.0F);
  });
  for (int64_t step = lstm.steps - 1; step >= 0; --step) {
    steps_.AddLoop({dy, gates, cells, dinputs, dstate, dcell, dgates, zeros}, rows_, 16 * step_size,
                   [=](const Frame& frame, int64_t begin, int64_t end) {
                     for (int64_t row = begin; row < end; ++row) {
                       const int64_t at = (row * lstm.steps + step) * units;
                       const int64_t noted = step * step_size + row * units;
                       float* own_dstate = frame[dstate] + row * units;
                       float* own_dgates = frame[dgates] + row * 4 * units;
                       if (lstm.sequences || step + 1 == lstm.steps) {
                         AddInto(frame[dy] + (lstm.sequences ? at : row * units), own_dstate, units);
                       }
                       LstmStepGradient(units, frame[gates] + 4 * noted,
                                        step == 0 ? frame[zeros] : frame[cells] + noted - step_size,
                                        frame[cells] + noted, own_dstate, frame[dcell] + row * units, own_dgates);
                       std::copy_n(own_dgates, 4 * units, frame[dinputs] + 4 * at);
                     }
                   });
    if (step > 0) dnn_.DenseInputGradient({rows_, units, 4 * units}, dgates, Plain(op.in[1]), dstate);
  }
}

}  // namespace halyard::cpu
