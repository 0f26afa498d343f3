// Products on the tensor cores. Operands move in chunks of 16 bytes.
#pragma once

#include "nn/backend/cuda/kernel_tools.cuh"

namespace halyard::cuda {

template <typename T>
inline constexpr int kChunkValues = sizeof(Chunk) / sizeof(T);

// A thread's place in a warp's fragments. It holds rows `group` and `group` + 8 of the left factor and of the
// result, column `group` of the right factor, and the result's columns 2 * `member` and the next.
struct FragmentPlace {
  __device__ FragmentPlace() : group(threadIdx.x % 32 / 4), member(threadIdx.x % 4) {}
  int group, member;
};

// The same chunk of the thread's two rows and of its column. The order of a product's inner dimension is free so long
// as both factors agree on it, so chunks can come straight from memory, with no shuffle.
template <typename T>
__device__ __forceinline__ void MultiplyChunks(float (&sums)[4], Chunk upper, Chunk lower, Chunk column) {
  MultiplyAdd<T>(sums, upper.x, lower.x, upper.y, lower.y, column.x, column.y);
  MultiplyAdd<T>(sums, upper.z, lower.z, upper.w, lower.w, column.z, column.w);
}

__device__ __forceinline__ Chunk LoadChunk(const void* array, int64_t index, bool exists = true) {
  return exists ? static_cast<const Chunk*>(array)[index] : Chunk{};
}

// Rows that lie an odd number of chunks apart in shared memory do not meet in a bank.
HALYARD_PORTABLE constexpr int PitchFor(int chunks) { return chunks | 1; }

}  // namespace halyard::cuda
