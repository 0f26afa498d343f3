// What comes before and after the model in a step.
#include <algorithm>

#include "nn/backend/cuda/kernel_tools.cuh"

namespace halyard::cuda {
namespace {

__global__ void NextRoundKernel(const DeviceBatch** cursor, DeviceBatch* current, int lanes) {
  AwaitInputs();
  const DeviceBatch* round = *cursor;
  for (int lane = threadIdx.x; lane < lanes; lane += blockDim.x) current[lane] = round[lane];
  __syncthreads();
  if (threadIdx.x == 0) *cursor = round + lanes;
}

__global__ void RoundKernel(const float* values, void* rounded, int64_t count) {
  AwaitInputs();
  const int64_t at = (int64_t{blockIdx.x} * kThreads + threadIdx.x) * 4;
  if (at < count) Store<__nv_bfloat16, 4>(rounded, at, Load<float, 4>(values, at));
}

__global__ void ClearKernel(double* totals, int64_t count) {
  AwaitInputs();
  if (const int64_t at = int64_t{blockIdx.x} * kThreads + threadIdx.x; at < count) totals[at] = 0;
}

// As many as fit in a launch's parameters.
constexpr int kKernelsAtOnce = 64;
using KernelTable = Pack<KernelForms, kKernelsAtOnce>;

__device__ uint32_t PreparedIndex(const KernelForms& k, uint32_t tap, uint32_t in, uint32_t out) {
  return (out * k.taps + tap) * k.padded_in + in;
}

template <typename T>
__global__ void PrepareKernel(const __grid_constant__ KernelTable table) {
  AwaitInputs();
  const KernelForms& k = table.v[blockIdx.y];
  for (uint32_t i = blockIdx.x * kThreads + threadIdx.x; i < k.taps * k.padded_in * k.out; i += gridDim.x * kThreads) {
    const uint32_t inner = k.by_input ? k.out : k.padded_in;
    const uint32_t last = i % inner, tap = i / inner % k.taps, first = i / inner / k.taps;
    const uint32_t in = k.by_input ? first : last, out = k.by_input ? last : first;
    StoreOne<T>(k.prepared, i, in < k.in ? k.keras[(tap * k.in + in) * k.out + out] : 0);
  }
}

template <typename T>
__global__ void ToKerasKernel(KernelForms k) {
  AwaitInputs();
  const uint32_t i = blockIdx.x * kThreads + threadIdx.x;
  if (i < k.taps * k.in * k.out) {
    k.keras[i] = LoadOne<T>(k.prepared, PreparedIndex(k, i / k.out / k.in, i / k.out % k.in, i % k.out));
  }
}

}  // namespace

void NextRound(cudaStream_t stream, const DeviceBatch** cursor, DeviceBatch* current, int lanes) {
  Start(NextRoundKernel, stream, 1, 32, cursor, current, lanes);
}

void RoundToBfloat16(cudaStream_t stream, const float* values, void* rounded, int64_t count) {
  Start(RoundKernel, stream, DivideUp<int64_t>(count, 4 * kThreads), kThreads, values, rounded, count);
}

void Clear(const Launch& launch, double* totals, int64_t count) {
  Start(ClearKernel, launch.stream, DivideUp<int64_t>(count, kThreads), kThreads, totals, count);
}

void PrepareKernelForms(const Launch& launch, const KernelForms* kernels, int count) {
  for (int first = 0; first < count; first += kKernelsAtOnce) {
    KernelTable table = {};
    const int taken = std::min(kKernelsAtOnce, count - first);
    int64_t values = 0;
    for (int i = 0; i < taken; ++i) {
      const KernelForms& k = table.v[i] = kernels[first + i];
      values += int64_t{k.taps} * k.padded_in * k.out;
    }
    const dim3 blocks(DivideUp<int64_t>(values, taken * kThreads), taken);
    WithType(launch, [&](auto type) { Start(PrepareKernel<decltype(type)>, launch.stream, blocks, kThreads, table); });
  }
}

void KernelToKeras(const Launch& launch, const KernelForms& k) {
  WithType(launch, [&](auto type) {
    Start(ToKerasKernel<decltype(type)>, launch.stream, DivideUp(k.taps * k.in * k.out, kThreads), kThreads, k);
  });
}

}  // namespace halyard::cuda
