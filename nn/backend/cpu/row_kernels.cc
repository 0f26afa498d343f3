#include <algorithm>
#include <array>

#include "nn/backend/cpu/kernels.h"
#include "nn/lstm_math.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/backend/cpu/row_kernels.cc"
#include <hwy/foreach_target.h>  // Before highway.h.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace halyard::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The flags are fixed at compile time, so that the loop holds no branch.
template <bool kAdds, bool kGates, bool kDrops, bool kRelu>
void FinishLoop(Finish finish, uint64_t mask_key, const float* in, const float* addend, const float* gate, float* out,
                int64_t count) {
  finish.relu = kRelu;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    out[i] = finish.Apply(kAdds ? in[i] + addend[i] : in[i], kGates, kGates ? gate[i] : 0, kDrops, mask_key, i);
  }
}

template <size_t... kFlags>
constexpr auto FinishLoops(std::index_sequence<kFlags...>) {
  return std::array{FinishLoop<(kFlags & 8) != 0, (kFlags & 4) != 0, (kFlags & 2) != 0, (kFlags & 1) != 0>...};
}

void FinishAny(const Finish& finish, uint64_t mask_key, const float* in, const float* addend, const float* gate,
               float* out, int64_t count) {
  static constexpr auto kLoops = FinishLoops(std::make_index_sequence<16>());
  kLoops[finish.Adds() * 8 + finish.Gates() * 4 + finish.Drops() * 2 + finish.relu](finish, mask_key, in, addend, gate,
                                                                                    out, count);
}

void Widen(const uint8_t* in, float* out, int64_t count) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> ints;
  const hn::Rebind<uint8_t, decltype(d)> bytes;
  int64_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    hn::StoreU(hn::ConvertTo(d, hn::PromoteTo(ints, hn::LoadU(bytes, in + i))), d, out + i);
  }
  for (; i < count; ++i) out[i] = in[i];
}

void OneSoftmax(const float* x, int width, float* y) { SoftmaxRow(OneThread(), x, width, y); }

void OneSoftmaxGradient(const float* dy, const float* y, int width, float* dx) {
  SoftmaxGradientRow(OneThread(), dy, y, width, dx);
}

void OneLoss(const Objective& objective, const LossRow& row) { ScoreRow(OneThread(), objective, row); }

void Accumulate(const float* share, float* sum, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) sum[i] += share[i];
}

void AddRows(const float* matrix, int64_t rows, int64_t columns, int64_t begin, int64_t end, float* sums) {
  std::fill(sums + begin, sums + end, 0.0F);
  for (const float* row = matrix; row != matrix + rows * columns; row += columns) {
    Accumulate(row + begin, sums + begin, end - begin);
  }
}

// One unit of each loop below. As functions of their own, their structs stay in registers.
HWY_INLINE void LstmUnit(int64_t n, const float* inputs, float* gates, float cell_before, float* cell, float* state) {
  LstmGates g = {inputs[0] + gates[0], inputs[n] + gates[n], inputs[2 * n] + gates[2 * n],
                 inputs[3 * n] + gates[3 * n]};
  *state = LstmCell(g, cell_before);
  *cell = cell_before;
  gates[0] = g.input, gates[n] = g.forget, gates[2 * n] = g.candidate, gates[3 * n] = g.output;
}

HWY_INLINE void LstmUnitGradient(int64_t n, const float* gates, float cell_before, float cell, float dstate,
                                 float& dcell, float* dgates) {
  const LstmGates d =
      LstmCellGradient({gates[0], gates[n], gates[2 * n], gates[3 * n]}, cell_before, cell, dstate, dcell);
  dgates[0] = d.input, dgates[n] = d.forget, dgates[2 * n] = d.candidate, dgates[3 * n] = d.output;
}

void LstmRow(int64_t units, const float* inputs, float* gates, const float* cell_before, float* cell, float* state) {
#pragma omp simd
  for (int64_t i = 0; i < units; ++i) LstmUnit(units, inputs + i, gates + i, cell_before[i], cell + i, state + i);
}

void LstmRowGradient(int64_t units, const float* gates, const float* cell_before, const float* cell,
                     const float* dstate, float* dcell, float* dgates) {
#pragma omp simd
  for (int64_t i = 0; i < units; ++i) {
    LstmUnitGradient(units, gates + i, cell_before[i], cell[i], dstate[i], dcell[i], dgates + i);
  }
}

}  // namespace
}  // namespace halyard::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace halyard::cpu {

HWY_EXPORT(FinishAny);
void ApplyFinish(const Finish& finish, uint64_t mask_key, const float* in, const float* addend, const float* gate,
                 float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(FinishAny)(finish, mask_key, in, addend, gate, out, count);
}

HWY_EXPORT(Widen);
void BytesToFloats(const uint8_t* in, float* out, int64_t count) { HWY_DYNAMIC_DISPATCH(Widen)(in, out, count); }

HWY_EXPORT(OneSoftmax);
void Softmax(const float* x, int width, float* y) { HWY_DYNAMIC_DISPATCH(OneSoftmax)(x, width, y); }

HWY_EXPORT(OneSoftmaxGradient);
void SoftmaxGradient(const float* dy, const float* y, int width, float* dx) {
  HWY_DYNAMIC_DISPATCH(OneSoftmaxGradient)(dy, y, width, dx);
}

HWY_EXPORT(OneLoss);
void Loss(const Objective& objective, const LossRow& row) { HWY_DYNAMIC_DISPATCH(OneLoss)(objective, row); }

HWY_EXPORT(Accumulate);
void AddInto(const float* share, float* sum, int64_t count) { HWY_DYNAMIC_DISPATCH(Accumulate)(share, sum, count); }

HWY_EXPORT(AddRows);
void SumColumns(const float* matrix, int64_t rows, int64_t columns, int64_t begin, int64_t end, float* sums) {
  HWY_DYNAMIC_DISPATCH(AddRows)(matrix, rows, columns, begin, end, sums);
}

HWY_EXPORT(LstmRow);
void LstmStep(int64_t units, const float* inputs, float* gates, const float* cell_before, float* cell, float* state) {
  HWY_DYNAMIC_DISPATCH(LstmRow)(units, inputs, gates, cell_before, cell, state);
}

HWY_EXPORT(LstmRowGradient);
void LstmStepGradient(int64_t units, const float* gates, const float* cell_before, const float* cell,
                      const float* dstate, float* dcell, float* dgates) {
  HWY_DYNAMIC_DISPATCH(LstmRowGradient)(units, gates, cell_before, cell, dstate, dcell, dgates);
}

}  // namespace halyard::cpu
#endif
