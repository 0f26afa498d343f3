// The part of CUB that the kernels use.
#pragma once

#include <numeric>

#include "nn/backend/cuda/emulated/intrinsics.h"

namespace cub {

template <typename T, int kThreads>
struct BlockReduce {
  using TempStorage = T[kThreads];

  explicit BlockReduce(TempStorage& storage) : terms(storage) {}

  // Only the first thread's result is the sum.
  T Sum(T term) {
    terms[threadIdx.x] = term;
    __syncthreads();
    return threadIdx.x == 0 ? std::accumulate(terms, terms + kThreads, T()) : T();
  }

  T* terms;
};

}  // namespace cub
