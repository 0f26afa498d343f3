#pragma once

#include <malloc.h>

#include <algorithm>

namespace halyard {

// For a process whose libraries free large buffers in every step and then ask for them again. By default glibc gives
// their pages back each time, and the faults that follow can take a third of the step. From now on each of its heaps
// holds on to so many free bytes.
inline void KeepFreedMemory(int bytes) {
  // Only ever more, so that no caller undoes another's.
  static int kept = 0;
  bytes = kept = std::max(kept, bytes);
  constexpr int kLargestMmapThreshold = 32 << 20;
  mallopt(M_MMAP_THRESHOLD, std::min(bytes, kLargestMmapThreshold));
  mallopt(M_TRIM_THRESHOLD, bytes);
}

}  // namespace halyard
