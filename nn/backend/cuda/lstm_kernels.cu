// One step of an LSTM. A step is too small to fill the card, so what counts is the number of launches: where the
// shapes allow, a block computes its tile of the recurrent product on the tensor cores and then runs the cells.
#include <mma.h>

#include "nn/backend/cuda/kernel_tools.cuh"
#include "nn/lstm_math.h"

namespace halyard::cuda {
namespace {

namespace wmma = nvcuda::wmma;

constexpr int kWarps = 16;
constexpr int kTileValues = kLstmTile * kLstmTile;
using Partials = float[kWarps][kTileValues];

// One warp's share of a tile of a x b, where `a` is row-major and the depth is dealt out over `parts` warps.
template <typename T, typename OrderOfB>
__device__ __forceinline__ void MultiplyTile(const T* a, int a_stride, const T* b, int b_stride, int depth, int part,
                                             int parts, float* tile) {
  constexpr bool kTf32 = std::is_same_v<T, float>;
  constexpr int kDepth = kTf32 ? 8 : 16;
  using Element = std::conditional_t<kTf32, wmma::precision::tf32, T>;
  wmma::fragment<wmma::accumulator, kLstmTile, kLstmTile, kDepth, float> sum;
  wmma::fill_fragment(sum, 0.0F);
#pragma unroll 4
  for (int k = part * kDepth; k < depth; k += parts * kDepth) {
    wmma::fragment<wmma::matrix_a, kLstmTile, kLstmTile, kDepth, Element, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, kLstmTile, kLstmTile, kDepth, Element, OrderOfB> right;
    wmma::load_matrix_sync(left, a + k, a_stride);
    wmma::load_matrix_sync(right, b + (std::is_same_v<OrderOfB, wmma::row_major> ? k * b_stride : k), b_stride);
    if constexpr (kTf32) {
      for (float& value : left.x) value = wmma::__float_to_tf32(value);
      for (float& value : right.x) value = wmma::__float_to_tf32(value);
    }
    wmma::mma_sync(sum, left, right, sum);
  }
  wmma::store_matrix_sync(tile, sum, kLstmTile, wmma::mem_row_major);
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
__global__ void __launch_bounds__(32 * kWarps)
    ForwardKernel(LstmOperands o, const void* inputs, void* states, void* y) {
  __shared__ alignas(32) Partials partials;
  AwaitInputs();
  const Site s(o);
  float z[4] = {}, cell = 0;
  if (s.exists) {
#pragma unroll
    for (int gate = 0; gate < 4; ++gate) {
      z[gate] =
          LoadOne<T>(inputs, s.Gate(s.sequenced, gate)) + (o.product != nullptr ? o.product[s.Gate(s.row, gate)] : 0);
    }
    if (o.step > 0) cell = o.cells[s.One(s.noted - o.rows)];
  }
  if (o.recurrent != nullptr) {
    const int warp = threadIdx.x / 32;
    MultiplyTile<T, wmma::row_major>(static_cast<const T*>(o.carried_in) + blockIdx.y * kLstmTile * s.n, s.n,
                                     static_cast<const T*>(o.recurrent) + warp % 4 * s.n + blockIdx.x * kLstmTile,
                                     4 * s.n, s.n, warp / 4, kWarps / 4, partials[warp]);
    __syncthreads();
#pragma unroll
    for (int each = 0; each < kWarps; ++each) z[each % 4] += partials[each][threadIdx.x % kTileValues];
  }
  if (!s.exists) return;
  LstmGates gates = {z[0], z[1], z[2], z[3]};
  const float state = LstmCell(gates, cell);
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
  __shared__ alignas(32) Partials partials;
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
    const int warp = threadIdx.x / 32, depth = 4 * s.n;
    MultiplyTile<T, wmma::col_major>(static_cast<const T*>(o.carried_in) + blockIdx.y * kLstmTile * depth, depth,
                                     static_cast<const T*>(o.recurrent) + blockIdx.x * kLstmTile * depth, depth, depth,
                                     warp, kWarps, partials[warp]);
    __syncthreads();
#pragma unroll
    for (int each = 0; each < kWarps; ++each) dstate += partials[each][threadIdx.x % kTileValues];
  }
  if (!s.exists) return;
  const LstmGates d =
      LstmCellGradient({gates.v[0], gates.v[1], gates.v[2], gates.v[3]}, cell_before, cell, dstate, dcell);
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
