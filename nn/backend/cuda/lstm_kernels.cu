// One step of an LSTM. A step is too small to fill the card, so what counts is the number of launches: where the
// shapes allow, a block computes its tile of the recurrent product on the tensor cores and then runs the cells.
#include "nn/backend/cuda/tensor_cores.cuh"
#include "nn/lstm_math.h"

namespace halyard::cuda {
namespace {

constexpr int kWarps = 16;
constexpr int kTileValues = kLstmTile * kLstmTile;
using Partials = float[kWarps][kTileValues];

// One warp's share of a tile of a x b', where both have rows of `depth` values, dealt out over `parts` warps.
template <typename T>
__device__ __forceinline__ void MultiplyTile(const void* a, int a_row, const void* b, int b_row, int depth, int part,
                                             int parts, float* tile) {
  const FragmentPlace place;
  const int chunks = depth / kChunkValues<T>;
  float sums[2][4] = {};
#pragma unroll 2
  for (int first = 4 * part; first < chunks; first += 4 * parts) {
    const int chunk = first + place.member;
    const auto load = [&](const void* matrix, int row) {
      return LoadChunk(matrix, (row + place.group) * chunks + chunk, chunk < chunks);
    };
    const Chunk upper = load(a, a_row), lower = load(a, a_row + 8);
#pragma unroll
    for (int n = 0; n < 2; ++n) MultiplyChunks<T>(sums[n], upper, lower, load(b, b_row + 8 * n));
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    tile[(place.group + i % 4 / 2 * 8) * kLstmTile + i / 4 * 8 + 2 * place.member + i % 2] = sums[i / 4][i % 4];
  }
}

// The value that a thread works on, and its places in the operands.
struct Site {
  __device__ explicit Site(const LstmOperands& o)
      : n(o.lstm.units),
        row(blockIdx.y * kLstmTile + threadIdx.x / kLstmTile),
        unit(blockIdx.x * kLstmTile + threadIdx.x % kLstmTile),
        exists(threadIdx.x < kTileValues && row < o.rows && unit < n),
        sequenced(row * o.lstm.steps + o.step),
        noted(o.step * o.rows + row) {}

  __device__ uint32_t One(uint32_t line) const { return line * n + unit; }
  __device__ uint32_t Gate(uint32_t line, int gate) const { return (4 * line + gate) * n + unit; }

  uint32_t n, row, unit;
  bool exists;
  uint32_t sequenced, noted;
};

template <typename T>
__device__ __forceinline__ bool IsPadding(const LstmOperands& o, uint32_t sequenced) {
  return o.mask != nullptr && !(LoadOne<T>(o.mask, sequenced) > 0);
}

template <typename T>
__global__ void __launch_bounds__(32 * kWarps)
    ForwardKernel(LstmOperands o, const void* inputs, void* states, void* y) {
  __shared__ Partials partials;
  AwaitInputs();
  const Site s(o);
  // Nothing uses these loads until the product's are on their way too.
  T given[4] = {};
  float z[4] = {}, cell = 0;
  if (s.exists) {
#pragma unroll
    for (int gate = 0; gate < 4; ++gate) {
      given[gate] = static_cast<const T*>(inputs)[s.Gate(s.sequenced, gate)];
      if (o.product != nullptr) z[gate] = o.product[s.Gate(s.row, gate)];
    }
    if (o.step > 0) cell = o.cells[s.One(s.noted - o.rows)];
  }
  if (o.recurrent != nullptr) {
    const int warp = threadIdx.x / 32;
    MultiplyTile<T>(o.carried_in, blockIdx.y * kLstmTile, o.recurrent, warp % 4 * s.n + blockIdx.x * kLstmTile, s.n,
                    warp / 4, kWarps / 4, partials[warp]);
    __syncthreads();
#pragma unroll
    for (int each = 0; each < kWarps; ++each) z[each % 4] += partials[each][threadIdx.x % kTileValues];
  }
  if (!s.exists) return;
#pragma unroll
  for (int gate = 0; gate < 4; ++gate) z[gate] += static_cast<float>(given[gate]);
  LstmGates gates = {z[0], z[1], z[2], z[3]};
  float state = 0;
  if (!IsPadding<T>(o, s.sequenced)) {
    state = LstmCell(gates, cell);
  } else if (o.step > 0) {
    state = LoadOne<T>(o.carried_in, s.One(s.row));
  }
  StoreOne<T>(o.carried_out, s.One(s.row), state);
  o.cells[s.One(s.noted)] = cell;
  Store<float, 4>(o.gates, 4 * size_t{s.One(s.noted)}, {gates.input, gates.forget, gates.candidate, gates.output});
  const bool last = o.step + 1 == o.lstm.steps;
  if (o.step == 0) StoreOne<T>(states, s.One(s.sequenced), 0);
  if (!last) StoreOne<T>(states, s.One(s.sequenced + 1), state);
  if (o.lstm.sequences || last) StoreOne<T>(y, s.One(o.lstm.sequences ? s.sequenced : s.row), state);
}

template <typename T>
__global__ void __launch_bounds__(32 * kWarps)
    BackwardKernel(LstmOperands o, const void* dy, float* dcells, void* dinputs) {
  __shared__ Partials partials;
  AwaitInputs();
  const Site s(o);
  const bool last = o.step + 1 == o.lstm.steps;
  Floats<4> gates = {};
  float dstate = 0, dcell = 0, cell = 0, cell_before = 0;
  if (s.exists) {
    gates = Load<float, 4>(o.gates, 4 * size_t{s.One(s.noted)});
    cell = o.cells[s.One(s.noted)];
    if (o.step > 0) cell_before = o.cells[s.One(s.noted - o.rows)];
    if (!last) dcell = dcells[s.One(s.row)];
    if (o.lstm.sequences || last) dstate = LoadOne<T>(dy, s.One(o.lstm.sequences ? s.sequenced : s.row));
    if (o.product != nullptr) dstate += o.product[s.One(s.row)];
  }
  if (o.recurrent != nullptr) {
    const int warp = threadIdx.x / 32;
    MultiplyTile<T>(o.carried_in, blockIdx.y * kLstmTile, o.recurrent, blockIdx.x * kLstmTile, 4 * s.n, warp, kWarps,
                    partials[warp]);
    __syncthreads();
#pragma unroll
    for (int each = 0; each < kWarps; ++each) dstate += partials[each][threadIdx.x % kTileValues];
  }
  if (!s.exists) return;
  // The state's gradient passes a step of padding as it is.
  float& passed = dcells[s.One(o.rows + s.row)];
  if (!last && IsPadding<T>(o, s.sequenced + 1)) dstate += passed;
  LstmGates d = {};
  if (IsPadding<T>(o, s.sequenced)) {
    passed = dstate;
  } else {
    d = LstmCellGradient({gates.v[0], gates.v[1], gates.v[2], gates.v[3]}, cell_before, cell, dstate, dcell);
  }
  dcells[s.One(s.row)] = dcell;
  const float dgates[] = {d.input, d.forget, d.candidate, d.output};
#pragma unroll
  for (int gate = 0; gate < 4; ++gate) {
    StoreOne<T>(o.carried_out, s.Gate(s.row, gate), dgates[gate]);
    StoreOne<T>(dinputs, s.Gate(s.sequenced, gate), dgates[gate]);
  }
}

dim3 Tiles(const LstmOperands& o) { return dim3(DivideUp(o.lstm.units, kLstmTile), DivideUp(o.rows, kLstmTile)); }
int ThreadsFor(const LstmOperands& o) { return o.recurrent != nullptr ? 32 * kWarps : kTileValues; }

}  // namespace

void LstmStep(const Launch& launch, const LstmOperands& o, const void* inputs, void* states, void* y) {
  WithType(launch, [&](auto type) {
    Start(ForwardKernel<decltype(type)>, launch.stream, Tiles(o), ThreadsFor(o), o, inputs, states, y);
  });
}

void LstmStepGradient(const Launch& launch, const LstmOperands& o, const void* dy, float* dcell, void* dinputs) {
  WithType(launch, [&](auto type) {
    Start(BackwardKernel<decltype(type)>, launch.stream, Tiles(o), ThreadsFor(o), o, dy, dcell, dinputs);
  });
}

}  // namespace halyard::cuda
