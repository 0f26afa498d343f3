#pragma once

#include <vector_types.h>

namespace halyard::cuda {

// The most that a thread moves at once.
using Chunk = uint4;

// What every supported card can give a block, besides a few static arrays.
inline constexpr int kMostSharedBytes = 96 << 10;

struct Block {
  int threads;
  int shared_bytes = 0;
};

}  // namespace halyard::cuda
