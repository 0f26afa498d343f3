// What kernels need of the card beyond plain CUDA. emulated/intrinsics.h has the same for a CPU.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#include "nn/backend/cuda/block.h"

namespace halyard::cuda {

template <typename... Parameters, typename... Arguments>
void Start(void (*kernel)(Parameters...), cudaStream_t stream, dim3 blocks, Block block, Arguments... arguments) {
  cudaFuncAttributes compiled;
  cudaFuncGetAttributes(&compiled, kernel);
  if (block.shared_bytes > 0) {
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kMostSharedBytes);
  }
  cudaLaunchAttribute early = {.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {.gridDim = blocks,
                                     .blockDim = dim3(block.threads),
                                     .dynamicSmemBytes = static_cast<size_t>(block.shared_bytes),
                                     .stream = stream,
                                     .attrs = &early,
                                     .numAttrs = compiled.ptxVersion >= 90 ? 1U : 0U};
  cudaLaunchKernelEx(&config, kernel, arguments...);
}

// On Hopper and later a kernel starts while the one before it runs, which hides much of the gap between a graph's
// nodes. Every kernel calls this before it writes, or reads what that one may write; all earlier ones have ended.
__device__ __forceinline__ void AwaitInputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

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

// The start of Block::shared_bytes.
__device__ __forceinline__ Chunk* SharedChunks() {
  extern __shared__ Chunk chunks[];
  return chunks;
}

__device__ __forceinline__ uint32_t SharedAddress(const void* shared) { return __cvta_generic_to_shared(shared); }

__device__ __forceinline__ uint32_t LoadShared(uint32_t address) {
  return *static_cast<const uint32_t*>(__cvta_shared_to_generic(address));
}

// Starts a copy to shared memory, of zeros unless the chunk `exists`. The toolkit's own would branch on that.
__device__ __forceinline__ void CopyChunk(Chunk* to, const void* array, int64_t index, bool exists) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(SharedAddress(to)),
               "l"(static_cast<const Chunk*>(array) + (exists ? index : 0)), "r"(exists ? 16 : 0)
               : "memory");
}

// Waits for all of the calling thread's.
__device__ __forceinline__ void AwaitCopies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Four blocks of eight chunks in shared memory, each dealt out over the warp as one register of a fragment. Every
// thread names one chunk. `kTransposed` is for 16-bit values only.
template <bool kTransposed = false>
__device__ __forceinline__ uint4 LoadFragments(uint32_t address) {
  uint4 r;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
                 : "r"(address)
                 : "memory");
  }
  return r;
}

}  // namespace halyard::cuda
