#pragma once

#include <algorithm>
#include <span>

#include "tensor/key.h"
#include "tensor/memory.h"

namespace halyard {

// Rows of one length in memory, found by key. Beyond its floats a row costs 16 bytes, and at most 7.5 of index. A
// general hash map would need 27 in all, and could not look many keys up side by side. Not thread-safe.
//
// The rows fill slots 0 to size() - 1, so memory follows their number both up and down. Only Erase moves one.
class RowCache {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;
  // The index numbers no more.
  static constexpr int64_t kMostRows = int64_t{1} << 31;

  struct Head {
    Key key;
    // The last that held the key.
    uint32_t step;
  };

  explicit RowCache(int floats) : floats_(floats) {}

  uint32_t size() const { return size_; }
  int floats() const { return floats_; }
  int64_t bytes() const { return size_ * row_bytes() + index_.bytes(); }

  Head& head(uint32_t slot) const { return heads_.data<Head>()[slot]; }
  float* values(uint32_t slot) const { return values_.data<float>() + int64_t{slot} * floats_; }

  // GCC takes a function that only prefetches to do nothing, and drops the calls that it has not inlined.
  [[gnu::always_inline]] void Prefetch(uint32_t slot) const {
    // The processor follows a longer row by itself.
    constexpr int kLineFloats = 16, kMostFloats = 4 * kLineFloats;
    __builtin_prefetch(&head(slot));
    for (int at = 0; at < std::min(floats_, kMostFloats); at += kLineFloats) __builtin_prefetch(values(slot) + at);
  }

  uint32_t Find(const Key& key) const;
  // The same for about a hundred keys, whose waits for memory overlap. It starts to fetch their values too.
  void Find(std::span<const Key> keys, uint32_t* slots) const;

  // Makes room for so many calls of Add. Addresses of rows may change.
  absl::Status Reserve(int64_t more);
  // The key must be absent. Its values are not set.
  uint32_t Add(const Key& key, uint32_t step);
  // The last row takes its slot.
  void Erase(uint32_t slot);

  // Says that this step or the next will use the row, however old its own step is.
  void Want(uint32_t slot, int64_t now) {
    marks_wanted_ = true;
    wanted()[slot] = WantedIn(now);
  }

  // Among the next few of a round of all slots, the row with the oldest step that is not wanted. It must not be empty.
  uint32_t NextCold(int64_t now);

  // Erases those of the next `count` rows, in a round of its own, whose step is at most `step`.
  void Sweep(int64_t count, int64_t step);

 private:
  int64_t row_bytes() const { return sizeof(Head) + marks_wanted_ + floats_ * sizeof(float); }

  // A byte for each row, 0 if it has never been wanted. They take no memory before the first call of Want.
  uint8_t* wanted() const { return wanted_.data<uint8_t>(); }
  static uint8_t WantedIn(int64_t step) { return 1 + (step + 255) % 255; }

  // An entry of the index is 0, or one more than a slot below some bits of its key, which spare most looks at a head.
  uint32_t* entries() const { return index_.data<uint32_t>(); }
  uint32_t MarkOf(const Key& key) const { return key.low * 0x9e3779b1U & ~slot_mask_; }
  uint32_t SlotOf(uint32_t entry) const { return (entry & slot_mask_) - 1; }
  uint64_t After(uint64_t bucket) const { return bucket + 1 == buckets_ ? 0 : bucket + 1; }
  uint64_t BucketOf(uint32_t slot) const;
  void Enter(uint32_t slot);
  absl::Status Reindex(int64_t rows);

  const int floats_;
  uint32_t size_ = 0;
  // The most that size_ has been since memory was last given back.
  uint32_t touched_ = 0;
  Mapping heads_;
  Mapping values_;
  Mapping wanted_;
  bool marks_wanted_ = false;
  Mapping index_;
  uint64_t buckets_ = 0;
  uint32_t slot_mask_ = 0;
  uint32_t cold_hand_ = 0;
  uint32_t sweep_hand_ = 0;
};

}  // namespace halyard
