// CUDA's keywords and built-in functions, and ../intrinsics.cuh, for a plain C++ compiler.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "nn/backend/cuda/emulated/runtime.h"
#include "nn/backend/cuda/emulated/threads.h"

#undef __shared__
#define __shared__ static
#undef __grid_constant__
#define __grid_constant__
#define __launch_bounds__(...)

using std::max;
using std::min;

inline void __syncthreads() { halyard::cuda::emulated::AwaitBlock(); }
inline void __syncwarp() { halyard::cuda::emulated::ShareInWarp({}); }
inline float __uint_as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
inline uint32_t __umulhi(uint32_t a, uint32_t b) { return uint64_t{a} * b >> 32; }
inline void atomicAdd(double* sum, double term) { *sum += term; }

inline float __shfl_xor_sync(uint32_t, float own, int offset) {
  return __uint_as_float(
      halyard::cuda::emulated::ShareInWarp({std::bit_cast<uint32_t>(own)})[threadIdx.x % 32 ^ offset][0]);
}

namespace halyard::cuda {

template <typename... Parameters, typename... Arguments>
void Start(void (*kernel)(Parameters...), cudaStream_t, dim3 blocks, Block block, Arguments... arguments) {
  emulated::Submit([=] { emulated::RunGrid(blocks, block, [&] { kernel(arguments...); }); });
}

inline void AwaitInputs() {}

// The registers of a left factor hold its upper and lower 8 rows, in the first and then the second half of the depth.
template <typename T>
void MultiplyAdd(float (&sums)[4], uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1) {
  const auto warp = emulated::ShareInWarp({a0, a1, a2, a3, b0, b1});
  for (int i = 0; i < 4; ++i) {
    const int group = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2 + i % 2;
    for (int k = 0; k < 8; ++k) {
      const uint32_t a = warp[4 * group + k % 4][i / 2 + k / 4 * 2], b = warp[4 * column + k % 4][4 + k / 4];
      if constexpr (std::is_same_v<T, float>) {
        const auto rounded = [](uint32_t bits) { return __uint_as_float((bits + (1 << 12)) >> 13 << 13); };
        sums[i] += rounded(a) * rounded(b);
      } else {
        sums[i] += __uint_as_float(a << 16) * __uint_as_float(b << 16) +
                   __uint_as_float(a >> 16 << 16) * __uint_as_float(b >> 16 << 16);
      }
    }
  }
}

inline Chunk* SharedChunks() { return emulated::shared_chunks; }

// Static arrays lie near enough to the others for 32 bits.
inline uint32_t SharedAddress(const void* shared) {
  return reinterpret_cast<uintptr_t>(shared) - reinterpret_cast<uintptr_t>(SharedChunks());
}

inline uint32_t LoadShared(uint32_t address) {
  return *reinterpret_cast<const uint32_t*>(reinterpret_cast<intptr_t>(SharedChunks()) + static_cast<int>(address));
}

inline void CopyChunk(Chunk* to, const void* array, int64_t index, bool exists) {
  emulated::CopyLater(to, exists ? static_cast<const Chunk*>(array)[index] : Chunk{});
}

inline void AwaitCopies() { emulated::FinishCopies(); }

template <bool kTransposed = false>
uint4 LoadFragments(uint32_t address) {
  if (address % sizeof(Chunk) != 0) std::abort();
  const auto warp = emulated::ShareInWarp({address});
  const int group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
  const auto part = [&](int block) {
    const auto value = [&](int row, int column) {
      return LoadShared(warp[8 * block + row][0] + column / 2 * 4) >> column % 2 * 16 & 0xffff;
    };
    return kTransposed ? value(2 * member, group) | value(2 * member + 1, group) << 16
                       : value(group, 2 * member) | value(group, 2 * member + 1) << 16;
  };
  return {part(0), part(1), part(2), part(3)};
}

}  // namespace halyard::cuda
