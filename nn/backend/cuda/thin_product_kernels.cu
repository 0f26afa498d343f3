// Dense layers with a few outputs, as at the end of most models. Their rows are not aligned for cuBLAS's fast kernels,
// and there is too little work to need the tensor cores.
#include <algorithm>

#include "nn/backend/cuda/tails.cuh"

namespace halyard::cuda {
namespace {

constexpr int kMostThreads = 512;

// A block for each row. Its threads share out the inputs, and then each warp adds up one output.
template <typename T>
__global__ void __launch_bounds__(kMostThreads)
    ThinKernel(int in, int out, const void* x, const void* kernel, const DeviceBatch* batch, Tail tail, void* y) {
  __shared__ float shares[kMostThinOutputs][kMostThreads];
  AwaitInputs();
  float sums[kMostThinOutputs] = {};
#pragma unroll 4
  for (int i = threadIdx.x; i < in; i += blockDim.x) {
    const float value = LoadOne<T>(x, blockIdx.x * in + i);
#pragma unroll
    for (int o = 0; o < kMostThinOutputs; ++o) sums[o] += value * LoadOne<T>(kernel, i * out + min(o, out - 1));
  }
#pragma unroll
  for (int o = 0; o < kMostThinOutputs; ++o) shares[o][threadIdx.x] = sums[o];
  __syncthreads();
  const Warp warp = {static_cast<int>(threadIdx.x % 32)};
  for (int o = threadIdx.x / 32; o < out; o += blockDim.x / 32) {
    const TailOperands<T, 1> operands(tail, blockIdx.x * out + o);
    float sum = 0;
    for (int i = warp.first; i < blockDim.x; i += warp.stride) sum += shares[o][i];
    Floats<1> result = {warp.Sum(sum)};
    PassThrough(tail, batch, operands, result);
    if (warp.first == 0) Store<T, 1>(y, operands.index, result);
  }
}

// A thread for each value of dx.
template <typename T>
__global__ void ThinBackKernel(uint32_t in, int out, const void* dy, const void* kernel, const DeviceBatch* batch,
                               Tail tail, void* dx) {
  const uint32_t index = blockIdx.x * kThreads + threadIdx.x, row = index / in, column = index % in;
  AwaitInputs();
  if (index >= tail.size) return;
  const TailOperands<T, 1> operands(tail, index);
  Floats<1> sum = {};
#pragma unroll
  for (int o = 0; o < kMostThinOutputs; ++o) {
    const int at = min(o, out - 1);
    const float term = LoadOne<T>(dy, row * out + at) * LoadOne<T>(kernel, column * out + at);
    sum.v[0] += o < out ? term : 0;
  }
  PassThrough(tail, batch, operands, sum);
  Store<T, 1>(dx, index, sum);
}

// A block for 32 values of the kernel's gradient or, after those, the bias's. Its warps share out the rows.
template <typename T>
__global__ void ThinGradientKernel(int rows, int in, int out, const void* x, const void* dy, float* dkernel,
                                   float* dbias) {
  constexpr int kParts = kThreads / 32;
  __shared__ float shares[kParts][32];
  const int index = blockIdx.x * 32 + threadIdx.x % 32, i = index / out, o = index % out;
  AwaitInputs();
  float sum = 0;
#pragma unroll 8
  for (int row = threadIdx.x / 32; row < rows; row += kParts) {
    sum += (i < in ? LoadOne<T>(x, row * in + i) : 1) * LoadOne<T>(dy, row * out + o);
  }
  shares[threadIdx.x / 32][threadIdx.x % 32] = sum;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  for (int part = 1; part < kParts; ++part) sum += shares[part][threadIdx.x];
  if (i < in) dkernel[index] = sum;
  if (i == in && dbias != nullptr) dbias[o] = sum;
}

}  // namespace

void MultiplyThin(const Launch& launch, const Product& size, const void* x, const void* kernel, const Tail& tail,
                  void* y) {
  const int threads = std::clamp<int>(RoundUp<int64_t>(size.in, 32), 32 * size.out, kMostThreads);
  WithType(launch, [&](auto type) {
    Start(ThinKernel<decltype(type)>, launch.stream, size.rows, threads, size.in, size.out, x, kernel, launch.batch,
          tail, y);
  });
}

void MultiplyThinBack(const Launch& launch, const Product& size, const void* dy, const void* kernel, const Tail& tail,
                      void* dx) {
  WithType(launch, [&](auto type) {
    Start(ThinBackKernel<decltype(type)>, launch.stream, DivideUp<uint32_t>(tail.size, kThreads), kThreads, size.in,
          size.out, dy, kernel, launch.batch, tail, dx);
  });
}

void ThinGradient(const Launch& launch, const Product& size, const void* x, const void* dy, float* dkernel,
                  float* dbias) {
  WithType(launch, [&](auto type) {
    Start(ThinGradientKernel<decltype(type)>, launch.stream, DivideUp<int64_t>((size.in + 1) * size.out, 32), kThreads,
          size.rows, size.in, size.out, x, dy, dkernel, dbias);
  });
}

}  // namespace halyard::cuda
