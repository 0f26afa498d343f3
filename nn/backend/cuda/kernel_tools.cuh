// What the kernels share.
#pragma once

#include <cuda_bf16.h>

#include <type_traits>

#include "nn/backend/cuda/kernels.h"

#ifdef __CUDACC__
#include "nn/backend/cuda/intrinsics.cuh"
#else
#include "nn/backend/cuda/emulated/intrinsics.h"
#endif

namespace halyard::cuda {

inline constexpr int kThreads = 256;
// Values that a thread moves at once, where the shapes allow.
inline constexpr int kWide = 8;

template <typename... Parameters, typename... Arguments>
void Start(void (*kernel)(Parameters...), cudaStream_t stream, dim3 blocks, int threads, Arguments... arguments) {
  Start(kernel, stream, blocks, Block{threads}, arguments...);
}

template <typename T, int N>
struct alignas(sizeof(T) * N > 16 ? 16 : sizeof(T) * N) Pack {
  T v[N];
};

template <int N>
using Floats = Pack<float, N>;

// A pack as it was loaded. Nothing waits for the load until it is widened, so several can be on their way at once. It
// is kept in whole words, since the compiler would give each smaller value a register of its own straight away.
template <typename T, int N>
struct Fetched {
  static constexpr bool kInWords = sizeof(T) * N % 4 == 0;
  std::conditional_t<kInWords, Pack<uint32_t, DivideUp<int>(sizeof(T) * N, 4)>, Pack<T, N>> bits;
};

template <typename T, int N>
__device__ __forceinline__ Fetched<T, N> Fetch(const void* array, size_t index) {
  return *reinterpret_cast<const Fetched<T, N>*>(static_cast<const T*>(array) + index);
}

template <typename T, int N>
__device__ __forceinline__ Floats<N> Widen(const Fetched<T, N>& fetched) {
  Pack<T, N> raw;
  memcpy(&raw, &fetched, sizeof raw);
  Floats<N> values;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if constexpr (std::is_same_v<T, __nv_bfloat16> && N > 1) {
      const uint32_t pair = fetched.bits.v[i / 2];
      values.v[i] = __uint_as_float(i % 2 == 0 ? pair << 16 : pair & 0xffff0000);
    } else {
      values.v[i] = static_cast<float>(raw.v[i]);
    }
  }
  return values;
}

template <typename T, int N>
__device__ __forceinline__ Floats<N> Load(const void* array, size_t index) {
  return Widen(Fetch<T, N>(array, index));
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
#if defined(__CUDA_ARCH__) || !defined(__CUDACC__)
    for (int offset = 16; offset > 0; offset /= 2) x += __shfl_xor_sync(~0U, x, offset);
#endif
    return x;
  }

  HALYARD_PORTABLE float Max(float x) const {
#if defined(__CUDA_ARCH__) || !defined(__CUDACC__)
    for (int offset = 16; offset > 0; offset /= 2) x = fmaxf(x, __shfl_xor_sync(~0U, x, offset));
#endif
    return x;
  }
};

}  // namespace halyard::cuda
