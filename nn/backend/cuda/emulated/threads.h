// Runs a kernel's threads as fibers, one block after another. Each thread runs as far as it can before the next starts,
// and each warp before the next, so a missing barrier gives a wrong result every time.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "nn/backend/cuda/block.h"

inline uint3 threadIdx, blockIdx;
inline dim3 blockDim, gridDim;

namespace halyard::cuda::emulated {

inline constexpr int kWarpThreads = 32;

// Each block finds it full of NaNs.
inline Chunk shared_chunks[kMostSharedBytes / sizeof(Chunk)];

// Aborts where a card would refuse the launch, or hang. One at a time.
void RunGrid(dim3 blocks, Block block, absl::FunctionRef<void()> thread);

void AwaitBlock();

// Waits until every thread of the warp has given its own.
using Registers = std::array<uint32_t, 6>;
std::span<const Registers, kWarpThreads> ShareInWarp(const Registers& own);

// Until the thread finishes its copies, `to` holds NaNs.
void CopyLater(Chunk* to, Chunk value);
void FinishCopies();

}  // namespace halyard::cuda::emulated
