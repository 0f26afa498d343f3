// How a kernel takes the ChannelSums of its results.
#pragma once

#include "nn/backend/cuda/kernel_tools.cuh"

namespace halyard::cuda {

// What ChannelSums subtracts from each channel.
template <typename T, int N>
__device__ __forceinline__ Floats<N> CentreOf(const ChannelSums& sums, int channel) {
  if (sums.moments == nullptr) return sums.x != nullptr ? Load<T, N>(sums.x, channel) : Floats<N>{};
  Floats<N> means;
#pragma unroll
  for (int i = 0; i < N; ++i) means.v[i] = sums.moments[channel + i].mean;
  return means;
}

// The pack that AddTerms needs besides the values.
template <typename T, int N>
__device__ __forceinline__ Fetched<T, N> FetchFactor(const ChannelSums& sums, uint32_t index) {
  Fetched<T, N> factor = {};
  if (sums.moments != nullptr) factor = Fetch<T, N>(sums.x, index);
  return factor;
}

template <typename T, int N>
__device__ __forceinline__ void AddTerms(const ChannelSums& sums, const Fetched<T, N>& factor, const Floats<N>& values,
                                         const Floats<N>& centre, Floats<N>& plain, Floats<N>& products) {
  Floats<N> v = sums.moments != nullptr ? Widen(factor) : values;
  AddTo(v, centre, -1);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const float u = sums.moments != nullptr ? values.v[i] : v.v[i];
    plain.v[i] += u;
    products.v[i] += u * v.v[i];
  }
}

// `which` is 0 for the sum of u, and 1 for that of u * v.
__device__ __forceinline__ void AddToTotal(const ChannelSums& sums, int channels, int block, int channel, int which,
                                           float share) {
  atomicAdd(&sums.totals[(block % kTotalCopies * channels + channel) * 2 + which], double{share});
}

}  // namespace halyard::cuda
