#pragma once

#include <cstring>

namespace halyard {

// Most tables' rows are so short that a call of memcpy would cost more than the copy.
inline void CopyShortRow(const float* from, int width, float* to) {
  constexpr int kLine = 16;
  int at = 0;
  for (; at + kLine <= width; at += kLine) std::memcpy(to + at, from + at, kLine * sizeof(float));
  if (at < width) std::memcpy(to + at, from + at, (width - at) * sizeof(float));
}

inline void AddScaledRow(const float* __restrict from, float weight, int width, float* __restrict to) {
#pragma omp simd
  for (int i = 0; i < width; ++i) to[i] += weight * from[i];
}

}  // namespace halyard
