#pragma once

// Marks a function that is written once and compiled into both CPU loops and CUDA kernels.
#ifdef __CUDACC__
#define HALYARD_PORTABLE __host__ __device__ __forceinline__
#else
#define HALYARD_PORTABLE [[gnu::always_inline]] inline
#endif

namespace halyard {

template <typename T>
HALYARD_PORTABLE constexpr T DivideUp(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T>
HALYARD_PORTABLE constexpr T RoundUp(T value, T multiple) {
  return DivideUp(value, multiple) * multiple;
}

}  // namespace halyard
