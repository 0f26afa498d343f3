// How a kernel passes its results through a Tail.
#pragma once

#include "nn/backend/cuda/kernel_tools.cuh"

namespace halyard::cuda {

// What a tail reads for one pack. A kernel fetches this before its own work, which then hides the wait.
template <typename T, int N>
struct TailOperands {
  TailOperands() = default;
  __device__ TailOperands(const Tail& tail, uint32_t at) : index(at) {
    if (tail.finish.Gates()) gate = Fetch<T, N>(tail.gate, at);
    if (tail.finish.Adds()) addend = Fetch<T, N>(tail.addend, at);
  }

  Fetched<T, N> gate = {}, addend = {};
  uint32_t index = 0;
};

template <typename T, int N>
__device__ __forceinline__ void PassThrough(const Tail& tail, const DeviceBatch* batch,
                                            const TailOperands<T, N>& operands, Floats<N>& values) {
  const Finish& finish = tail.finish;
  const uint32_t index = operands.index;
  const Floats<N> gate = Widen(operands.gate);
  if (finish.Adds()) AddTo(values, Widen(operands.addend));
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

// How much of a tail a kernel is compiled for. Small kernels are bound by their instructions and registers, and most of
// those would be the tail's. kMasks only adds and gates, as is usual going back.
enum class TailKind { kEmpty, kMasks, kNoDropout, kAny };

// The same tail, with constants for what it is known not to do.
template <TailKind kKind>
__device__ __forceinline__ Tail Known(Tail tail) {
  Finish& finish = tail.finish;
  if (kKind < TailKind::kAny) finish.drop_threshold = 0;
  // Adding -0 changes nothing, so the compiler leaves it out.
  if (kKind < TailKind::kNoDropout) finish.scale = 1, finish.offset = -0.0F, finish.relu = false, tail.bias = nullptr;
  if (kKind < TailKind::kMasks) finish.addend = finish.gate = -1;
  return tail;
}

// Calls `visit` with the tail's kind as a constant.
template <typename Visit>
void WithKind(const Tail& tail, bool may_be_empty, const Visit& visit) {
  using enum TailKind;
  const Finish& finish = tail.finish;
  if (finish.Drops()) return visit(std::integral_constant<TailKind, kAny>());
  if (finish.Rescales() || finish.relu || tail.bias != nullptr) {
    return visit(std::integral_constant<TailKind, kNoDropout>());
  }
  if (!finish.DoesNothing() || !may_be_empty) return visit(std::integral_constant<TailKind, kMasks>());
  visit(std::integral_constant<TailKind, kEmpty>());
}

}  // namespace halyard::cuda
