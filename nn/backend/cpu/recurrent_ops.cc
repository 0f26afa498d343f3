// Each step is a product with the recurrent kernel, and then the cells.
#include "nn/backend/cpu/compiler.h"
#include "nn/backend/cpu/kernels.h"

namespace halyard::cpu {
namespace {

bool IsPadding(const float* mask, int64_t step) { return mask != nullptr && !(mask[step] > 0); }

}  // namespace

// The notes hold one step after another, and `state` is the current step's, so each product is of plain matrices.
void Compiler::Add(const op::Lstm& lstm, const Op& op) {
  const int64_t units = lstm.units;
  const int64_t step_size = rows_ * units;
  const Place inputs = Plain(op.in[0]);
  const Place mask = Plain(op.in[2]);
  const Place y = New(op.out[0]);
  const Place states = New(op.out[1]);
  const Place gates = NewNotes(op.out[2]);
  const Place cells = NewNotes(op.out[3]);
  const Place state = NewFloats(step_size);
  for (int64_t step = 0; step < lstm.steps; ++step) {
    const Place step_gates = {gates.storage, gates.at, step * 4 * step_size};
    if (step > 0) AddRecurrentProduct({rows_, units, 4 * units}, state, Plain(op.in[1]), false, step_gates);
    steps_.AddLoop({inputs, mask, y, states, gates, cells, state}, rows_, 16 * step_size,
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
                       const float* cell_before = step == 0 ? own_state : cell - step_size;
                       if (IsPadding(frame[mask], row * lstm.steps + step)) {
                         std::copy_n(cell_before, units, cell);
                       } else {
                         LstmStep(units, frame[inputs] + 4 * at, own_gates, cell_before, cell, own_state);
                       }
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
  const Place dstate = NewFloats(step_size), dcell = NewFloats(step_size), dgates = NewFloats(4 * step_size),
              zeros = NewFloats(units);
  // The state's gradient passes a step of padding as it is, and waits here while the product overwrites `dstate`.
  const Place mask = Plain(op.in[4]), passed = mask.exists() ? NewFloats(step_size) : Place();
  steps_.Add({dstate, dcell, zeros}, [=](const Frame& frame) {
    for (const Place cleared : {dstate, dcell}) std::fill_n(frame[cleared], step_size, 0.0F);
    std::fill_n(frame[zeros], units, 0.0F);
  });
  for (int64_t step = lstm.steps - 1; step >= 0; --step) {
    steps_.AddLoop({dy, gates, cells, dinputs, dstate, dcell, dgates, zeros, mask, passed}, rows_, 16 * step_size,
                   [=](const Frame& frame, int64_t begin, int64_t end) {
                     for (int64_t row = begin; row < end; ++row) {
                       const int64_t at = (row * lstm.steps + step) * units;
                       const int64_t noted = step * step_size + row * units;
                       float* own_dstate = frame[dstate] + row * units;
                       float* own_dgates = frame[dgates] + row * 4 * units;
                       if (step + 1 < lstm.steps && IsPadding(frame[mask], row * lstm.steps + step + 1)) {
                         std::copy_n(frame[passed] + row * units, units, own_dstate);
                       }
                       if (lstm.sequences || step + 1 == lstm.steps) {
                         AddInto(frame[dy] + (lstm.sequences ? at : row * units), own_dstate, units);
                       }
                       if (IsPadding(frame[mask], row * lstm.steps + step)) {
                         std::copy_n(own_dstate, units, frame[passed] + row * units);
                         std::fill_n(own_dgates, 4 * units, 0.0F);
                       } else {
                         LstmStepGradient(units, frame[gates] + 4 * noted,
                                          step == 0 ? frame[zeros] : frame[cells] + noted - step_size,
                                          frame[cells] + noted, own_dstate, frame[dcell] + row * units, own_dgates);
                       }
                       std::copy_n(own_dgates, 4 * units, frame[dinputs] + 4 * at);
                     }
                   });
    if (step > 0) AddRecurrentProduct({rows_, 4 * units, units}, dgates, Plain(op.in[1]), true, dstate);
  }
}

void Compiler::Add(const op::Gru& gru, const Op& op) {
  const Product size = {rows_, gru.units, 3 * gru.units};
  const Place state = NewFloats(size.rows * size.in), product = NewFloats(size.rows * size.out);
  const std::vector<Place> in = {Plain(op.in[0]), product, Plain(op.in[2]), Plain(op.in[3])};
  const std::vector<Place> out = {New(op.out[0]), New(op.out[1]), New(op.out[2]), state};
  for (int step = 0; step < gru.steps; ++step) {
    if (step > 0) AddRecurrentProduct(size, state, Plain(op.in[1]), false, product);
    AddLines(op::GruStep{{{rows_, gru.units}, gru.steps, step, gru.sequences}}, in, out);
  }
}

void Compiler::Add(const op::GruGradient& gru, const Op& op) {
  const Product size = {rows_, gru.units, 3 * gru.units};
  const Place dstate = NewFloats(size.rows * size.in), dproduct = NewFloats(size.rows * size.out);
  const std::vector<Place> in = {Plain(op.in[0]), dstate, Plain(op.in[2]), Plain(op.in[3])};
  const std::vector<Place> out = {New(op.out[0]), New(op.out[1]), NewFloats(size.rows * size.in), dproduct};
  for (int step = gru.steps - 1; step >= 0; --step) {
    AddLines(op::GruStepGradient{{{rows_, gru.units}, gru.steps, step, gru.sequences}}, in, out);
    if (step > 0) AddRecurrentProduct({size.rows, size.out, size.in}, dproduct, Plain(op.in[1]), true, dstate);
  }
}

}  // namespace halyard::cpu
