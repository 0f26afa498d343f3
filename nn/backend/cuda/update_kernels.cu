#include <cub/block/block_reduce.cuh>

#include "nn/backend/cuda/kernel_tools.cuh"
#include "nn/backend/cuda/update_kernels.h"

namespace halyard::cuda {
namespace {

constexpr int kPieceThreads = kMostPieceFloats / 4;
using BlockSum = cub::BlockReduce<double, kPieceThreads>;

// The gradient of one update: in async mode a lane's, and otherwise the sum of those with examples.
__device__ __forceinline__ Floats<4> GradientOf(const UpdateOperands& o, const DeviceBatch* lanes, int update,
                                                int64_t at) {
  Floats<4> gradient = Load<float, 4>(o.gradients + update * o.size, at);
  for (int lane = 1; !o.async && lane < o.lanes && lanes[lane].rows > 0; ++lane) {
    AddTo(gradient, Load<float, 4>(o.gradients + lane * o.size, at));
  }
  return gradient;
}

// A block for each piece and update.
__global__ void SquaresKernel(UpdateOperands o, const DeviceBatch* lanes) {
  AwaitInputs();
  __shared__ BlockSum::TempStorage storage;
  const DevicePiece piece = o.pieces[blockIdx.x];
  double squares = 0;
  if (piece.trained && threadIdx.x * 4 < piece.size) {
    const Floats<4> gradient = GradientOf(o, lanes, blockIdx.y, piece.begin + threadIdx.x * 4);
    for (const double value : gradient.v) squares += value * value;
  }
  squares = BlockSum(storage).Sum(squares);
  if (threadIdx.x == 0) o.squares[blockIdx.y * o.piece_count + blockIdx.x] = squares;
}

// A block for each variable and update.
__global__ void ScalesKernel(UpdateOperands o) {
  AwaitInputs();
  __shared__ BlockSum::TempStorage storage;
  double squares = 0;
  for (int piece = threadIdx.x; piece < o.piece_count; piece += kPieceThreads) {
    if (o.norm_is_joint || o.pieces[piece].variable == blockIdx.x)
      squares += o.squares[blockIdx.y * o.piece_count + piece];
  }
  squares = BlockSum(storage).Sum(squares);
  if (threadIdx.x == 0) o.scales[blockIdx.y * o.variables + blockIdx.x] = ClippingScale(squares, o.norm);
}

template <typename Rule>
__device__ __forceinline__ void UpdatePack(const UpdateOperands& o, const DeviceBatch* lanes,
                                           const DevicePiece& piece) {
  const int64_t at = piece.begin + threadIdx.x * 4;
  Floats<4> planes[1 + kMaxStatePlanes] = {};
#pragma unroll
  for (int plane = 0; plane <= Rule::kStatePlanes; ++plane) planes[plane] = Load<float, 4>(o.planes[plane], at);
  for (int update = 0; update < (o.async ? o.lanes : 1) && lanes[update].rows > 0; ++update) {
    const Floats<4> gradient = GradientOf(o, lanes, update, at);
    const UpdateRule rule = RuleOfPiece(lanes[update].rule, piece.trained, piece.decays,
                                        o.variables > 0 ? o.scales[update * o.variables + piece.variable] : 1);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      UpdateValue<Rule>(rule, gradient.v[i], planes[0].v[i], planes[1].v[i], planes[2].v[i], planes[3].v[i]);
    }
  }
#pragma unroll
  for (int plane = 0; plane <= Rule::kStatePlanes; ++plane) Store<float, 4>(o.planes[plane], at, planes[plane]);
  if (o.rounded != nullptr) Store<__nv_bfloat16, 4>(o.rounded, at, planes[0]);
}

template <typename Rule>
__global__ void UpdateKernel(UpdateOperands o, const DeviceBatch* lanes, int first_piece) {
  // The table never changes, so it is read before the wait.
  const DevicePiece piece = o.pieces[first_piece + blockIdx.x];
  AwaitInputs();
  if (threadIdx.x * 4 >= piece.size) return;
  piece.trained ? UpdatePack<Rule>(o, lanes, piece) : UpdatePack<SgdRule>(o, lanes, piece);
}

}  // namespace

void FindScales(const Launch& launch, const UpdateOperands& operands) {
  const int updates = operands.async ? operands.lanes : 1;
  Start(SquaresKernel, launch.stream, dim3(operands.piece_count, updates), kPieceThreads, operands, launch.batch);
  Start(ScalesKernel, launch.stream, dim3(operands.variables, updates), kPieceThreads, operands);
}

void Update(const Launch& launch, RuleKind kind, const UpdateOperands& operands, int first_piece, int end_piece) {
  if (first_piece == end_piece) return;
  WithRule(kind, [&](auto rule) {
    Start(UpdateKernel<decltype(rule)>, launch.stream, end_piece - first_piece, kPieceThreads, operands, launch.batch,
          first_piece);
  });
}

}  // namespace halyard::cuda
