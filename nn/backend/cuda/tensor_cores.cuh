// Products on the tensor cores, with operands loaded straight from memory in chunks of 16 bytes.
//
// The order of a product's inner dimension is free so long as both factors agree on it. So each of a group's four
// threads loads one whole chunk of a row, and no shuffle or shared memory is needed to fill the fragments.
#pragma once

#include "nn/backend/cuda/kernel_tools.cuh"

namespace halyard::cuda {

using Chunk = uint4;

template <typename T>
inline constexpr int kChunkValues = sizeof(Chunk) / sizeof(T);

// A thread's place in a warp's fragments. It holds rows `group` and `group` + 8 of the left factor and of the
// result, column `group` of the right factor, and the result's columns 2 * `member` and the next.
struct FragmentPlace {
  __device__ FragmentPlace() : group(threadIdx.x % 32 / 4), member(threadIdx.x % 4) {}
  int group, member;
};

// sums += a x b, for a 16 x 8 tile. A register holds two bfloat16 or one float.
template <typename T>
__device__ __forceinline__ void MultiplyAdd(float (&sums)[4], uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3,
                                            uint32_t b0, uint32_t b1) {
  if constexpr (std::is_same_v<T, float>) {
    // The hardware cuts off the low 13 bits, so adding half of their range rounds.
    constexpr uint32_t kHalf = 1 << 12;
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a0 + kHalf), "r"(a1 + kHalf), "r"(a2 + kHalf), "r"(a3 + kHalf), "r"(b0 + kHalf), "r"(b1 + kHalf));
  } else {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
  }
}

// The same chunk of the thread's two rows and of its column.
template <typename T>
__device__ __forceinline__ void MultiplyChunks(float (&sums)[4], Chunk upper, Chunk lower, Chunk column) {
  MultiplyAdd<T>(sums, upper.x, lower.x, upper.y, lower.y, column.x, column.y);
  MultiplyAdd<T>(sums, upper.z, lower.z, upper.w, lower.w, column.z, column.w);
}

__device__ __forceinline__ Chunk LoadChunk(const void* array, int64_t index, bool exists = true) {
  return exists ? static_cast<const Chunk*>(array)[index] : Chunk{};
}

}  // namespace halyard::cuda
