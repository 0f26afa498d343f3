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

}  // namespace halyard
