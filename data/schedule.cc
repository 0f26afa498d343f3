#include "data/schedule.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/random.h"

namespace halyard {
namespace {

// A keyed permutation of all numbers of `bits` bits: a Feistel network, whose halves take turns to scramble each
// other.
class Scrambler {
 public:
  Scrambler(uint64_t key, int bits)
      : low_bits_(bits / 2), low_mask_((1U << low_bits_) - 1), high_mask_((1U << (bits - low_bits_)) - 1) {
    for (int round = 0; round < kRounds; ++round) keys_[round] = RandomBits(key, round);
  }

  uint32_t operator()(uint32_t x) const {
    uint32_t low = x & low_mask_;
    uint32_t high = x >> low_bits_;
    for (int round = 0; round < kRounds; round += 2) {
      high ^= RandomBits32(keys_[round], low) & high_mask_;
      low ^= RandomBits32(keys_[round + 1], high) & low_mask_;
    }
    return high << low_bits_ | low;
  }

 private:
  static constexpr int kRounds = 4;
  int low_bits_;
  uint32_t low_mask_;
  uint32_t high_mask_;
  uint64_t keys_[kRounds];
};

}  // namespace

Stretch Stretch::Part(int part, int parts) const {
  const int64_t longer = count % parts;
  return {epoch, first + count / parts * part + std::min<int64_t>(part, longer), count / parts + (part < longer)};
}

Stretch DataSchedule::BatchAt(int64_t step) const {
  const int64_t first = step % steps_per_epoch() * batch_size_;
  return {step / steps_per_epoch(), first, std::min(batch_size_, examples_ - first)};
}

int64_t DataSchedule::ExamplesBefore(int64_t step) const {
  const Stretch batch = BatchAt(step);
  return batch.epoch * examples_ + batch.first;
}

int64_t DataSchedule::StepsFor(double epochs) const {
  // 0.07 epochs of 100 steps is 7 steps, although the product of the two doubles is a little more.
  return std::max(1.0, std::ceil(epochs * steps_per_epoch() * (1 - 1e-15)));
}

void DataSchedule::Shuffle(const Stretch& stretch, uint32_t* rows) const {
  const Scrambler scramble(RandomBits(RandomKey(seed_, RandomUse::kOrder), stretch.epoch),
                           std::max<int>(4, std::bit_width<uint64_t>(examples_ - 1)));
  for (int64_t i = 0; i < stretch.count; ++i) rows[i] = scramble(stretch.first + i);
  // Scrambling again until a number is in range permutes the range.
  for (int64_t i = 0; i < stretch.count; ++i) {
    while (rows[i] >= examples_) rows[i] = scramble(rows[i]);
  }
}

uint64_t DataSchedule::DropoutKey(int64_t epoch) const {
  return RandomBits(RandomKey(seed_, RandomUse::kDropout), epoch);
}

}  // namespace halyard
