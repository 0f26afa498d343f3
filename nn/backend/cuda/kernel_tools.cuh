// What the kernels share.
#pragma once

#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <type_traits>

#include "nn/backend/cuda/kernels.h"

namespace halyard::cuda {

inline constexpr int kThreads = 256;
// Values that a thread moves at once, where the shapes allow.
inline constexpr int kWide = 8;

// Every kernel calls this before it touches memory. On Hopper and later it lets the next kernel be set up while this
// one runs, which hides much of the gap between a graph's nodes.
__device__ __forceinline__ void AwaitInputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

template <typename... Parameters, typename... Arguments>
void Start(void (*kernel)(Parameters...), cudaStream_t stream, dim3 blocks, int threads, Arguments... arguments) {
  cudaFuncAttributes compiled;
  cudaFuncGetAttributes(&compiled, kernel);
  cudaLaunchAttribute early = {.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {blocks, dim3(threads), 0, stream, &early, compiled.ptxVersion >= 90 ? 1U : 0U};
  cudaLaunchKernelEx(&config, kernel, arguments...);
}

template <typename T, int N>
struct alignas(sizeof(T) * N > 16 ? 16 : sizeof(T) * N) Pack {
  T v[N];
};

template <int N>
using Floats = Pack<float, N>;

template <typename T, int N>
__device__ __forceinline__ Floats<N> Load(const void* array, size_t index) {
  const auto raw = *reinterpret_cast<const Pack<T, N>*>(static_cast<const T*>(array) + index);
  Floats<N> values;
#pragma unroll
  for (int i = 0; i < N; ++i) values.v[i] = static_cast<float>(raw.v[i]);
  return values;
}

template <typename T, int N>
__device__ __forceinline__ void Store(void* array, size_t index, const Floats<N>& values) {
  Pack<T, N> raw;
#pragma unroll
  for (int i = 0; i < N; ++i) raw.v[i] = static_cast<T>(values.v[i]);
  *reinterpret_cast<Pack<T, N>*>(static_cast<T*>(array) + index) = raw;
}

template <typename T>
__device__ __forceinline__ float LoadOne(const void* array, size_t index) {
  return Load<T, 1>(array, index).v[0];
}

template <typename T>
__device__ __forceinline__ void StoreOne(void* array, size_t index, float value) {
  Store<T, 1>(array, index, {value});
}

template <int N>
__device__ __forceinline__ void AddTo(Floats<N>& sum, const Floats<N>& term, float weight = 1) {
#pragma unroll
  for (int i = 0; i < N; ++i) sum.v[i] += term.v[i] * weight;
}

template <typename T, int N>
__device__ __forceinline__ void PassThrough(const Tail& tail, const DeviceBatch* batch, uint32_t index,
                                            Floats<N>& values) {
  const Finish& finish = tail.finish;
  Floats<N> gate = {};
  if (finish.Gates()) gate = Load<T, N>(tail.gate, index);
  if (finish.Adds()) AddTo(values, Load<T, N>(tail.addend, index));
  if (tail.bias != nullptr) AddTo(values, Load<float, N>(tail.bias, index % tail.bias_width));
  if (finish.Drops()) {
    const uint64_t key = finish.MaskKey(batch->epoch_key, batch->first_position + index / tail.width);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      values.v[i] = finish.Apply(values.v[i], finish.Gates(), gate.v[i], true, key, index % tail.width + i);
    }
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) values.v[i] = finish.Apply(values.v[i], finish.Gates(), gate.v[i], false, 0, 0);
  }
}

// What ChannelSums subtracts from each channel.
template <typename T, int N>
__device__ __forceinline__ Floats<N> CentreOf(const ChannelSums& sums, int channel) {
  if (sums.moments == nullptr) return sums.x != nullptr ? Load<T, N>(sums.x, channel) : Floats<N>{};
  Floats<N> means;
#pragma unroll
  for (int i = 0; i < N; ++i) means.v[i] = sums.moments[channel + i].mean;
  return means;
}

template <typename T, int N>
__device__ __forceinline__ void AddTerms(const ChannelSums& sums, uint32_t index, const Floats<N>& values,
                                         const Floats<N>& centre, bool counts, Floats<N>& plain, Floats<N>& products) {
  Floats<N> v = sums.moments != nullptr ? Load<T, N>(sums.x, index) : values;
  AddTo(v, centre, -1);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const float u = !counts ? 0 : sums.moments != nullptr ? values.v[i] : v.v[i];
    plain.v[i] += u;
    products.v[i] += u * v.v[i];
  }
}

// `which` is 0 for the sum of u, and 1 for that of u * v.
__device__ __forceinline__ void AddToTotal(const ChannelSums& sums, int channels, int block, int channel, int which,
                                           float share) {
  atomicAdd(&sums.totals[(block % kTotalCopies * channels + channel) * 2 + which], double{share});
}

// Calls `visit` with a value of the activations' type.
template <typename Visit>
void WithType(const Launch& launch, const Visit& visit) {
  launch.bfloat16 ? visit(__nv_bfloat16()) : visit(float());
}

// Also with the width of a pack, which is kWide if that divides `run`.
template <typename Visit>
void WithPack(const Launch& launch, uint32_t run, const Visit& visit) {
  WithType(launch, [&](auto type) {
    run % kWide == 0 ? visit(type, std::integral_constant<int, kWide>())
                     : visit(type, std::integral_constant<int, 1>());
  });
}

struct Warp {
  int first;
  static constexpr int stride = 32;

  HALYARD_PORTABLE float Sum(float x) const {
#ifdef __CUDA_ARCH__
    for (int offset = 16; offset > 0; offset /= 2) x += __shfl_xor_sync(~0U, x, offset);
#endif
    return x;
  }

  HALYARD_PORTABLE float Max(float x) const {
#ifdef __CUDA_ARCH__
    for (int offset = 16; offset > 0; offset /= 2) x = fmaxf(x, __shfl_xor_sync(~0U, x, offset));
#endif
    return x;
  }
};

}  // namespace halyard::cuda
