#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "base/random.h"

namespace halyard {

// A keyed permutation of the numbers below `count`, computed in constant memory. It is a Feistel network, whose halves
// take turns to scramble each other, applied again until the number is in range.
class Permutation {
 public:
  Permutation(uint64_t key, uint32_t count) : count_(count) {
    const int bits = std::max<int>(4, std::bit_width(count - 1));
    low_bits_ = bits / 2;
    low_mask_ = (1U << low_bits_) - 1;
    high_mask_ = (1U << (bits - low_bits_)) - 1;
    for (int round = 0; round < kRounds; ++round) keys_[round] = RandomBits(key, round);
  }

  uint32_t operator()(uint32_t x) const { return InRange(Scramble(x)); }

  // The same for `count` consecutive numbers, in a loop that vectorizes.
  void Fill(uint32_t first, int64_t count, uint32_t* out) const {
    for (int64_t i = 0; i < count; ++i) out[i] = Scramble(first + i);
    for (int64_t i = 0; i < count; ++i) out[i] = InRange(out[i]);
  }

 private:
  static constexpr int kRounds = 4;

  uint32_t Scramble(uint32_t x) const {
    uint32_t low = x & low_mask_;
    uint32_t high = x >> low_bits_;
    for (int round = 0; round < kRounds; round += 2) {
      high ^= RandomBits32(keys_[round], low) & high_mask_;
      low ^= RandomBits32(keys_[round + 1], high) & low_mask_;
    }
    return high << low_bits_ | low;
  }

  uint32_t InRange(uint32_t x) const {
    while (x >= count_) x = Scramble(x);
    return x;
  }

  uint32_t count_;
  int low_bits_;
  uint32_t low_mask_;
  uint32_t high_mask_;
  uint64_t keys_[kRounds];
};

}  // namespace halyard
