// Random numbers as pure functions of a key and a counter, so that no result depends on who computes it or when.
#pragma once

#include <cstdint>

#include "base/portable.h"

namespace halyard {

// A well-mixed 64-bit value that also serves as the key of a further stream.
HALYARD_PORTABLE constexpr uint64_t RandomBits(uint64_t key, uint64_t counter) {
  uint64_t x = (key ^ (key >> 29)) * 0xd6e8feb86659fd93 + (counter + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// Uses only 32-bit arithmetic, which vectorizes on every processor.
HALYARD_PORTABLE constexpr uint32_t RandomBits32(uint64_t key, uint32_t counter) {
  uint32_t x = (counter + static_cast<uint32_t>(key)) * 0x9e3779b1U;
  x = ((x ^ (x >> 16)) + static_cast<uint32_t>(key >> 32)) * 0x7feb352dU;
  x = (x ^ (x >> 15)) * 0x846ca68bU;
  return x ^ (x >> 16);
}

// In [0, 1).
HALYARD_PORTABLE constexpr double RandomUnit(uint64_t key, uint64_t counter) {
  return static_cast<double>(RandomBits(key, counter) >> 11) * 0x1p-53;
}

// In [0, 1).
HALYARD_PORTABLE constexpr float RandomUnit32(uint64_t key, uint32_t counter) {
  return static_cast<float>(static_cast<int32_t>(RandomBits32(key, counter) >> 8)) * 0x1p-24F;
}

// The uses of a job's seed, each with a stream of its own.
enum class RandomUse : uint64_t { kInitializer, kOrder, kDropout, kSyntheticData, kSearch };

constexpr uint64_t RandomKey(int64_t seed, RandomUse use) {
  return RandomBits(static_cast<uint64_t>(seed), static_cast<uint64_t>(use));
}

}  // namespace halyard
