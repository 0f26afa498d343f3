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

  // A row's values follow its head, so that one walk of the page tables serves both.
  Head& head(uint32_t slot) const { return *records_.data<Head>(slot * record_bytes()); }
  float* values(uint32_t slot) const { return records_.data<float>(slot * record_bytes() + sizeof(Head)); }

  uint32_t Find(const Key& key) const;
  // The same for about a hundred keys, whose waits for memory overlap. It brings their first `floats` values into the
  // cache too.
  void Find(std::span<const Key> keys, int floats, uint32_t* slots) const;
  // Only brings them in. A slot past the last stands for the last.
  void Warm(std::span<const uint32_t> slots, int floats) const;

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
  int64_t record_bytes() const { return sizeof(Head) + floats_ * sizeof(float); }
  int64_t row_bytes() const { return record_bytes() + marks_wanted_; }

  // A byte for each row, 0 if it has never been wanted. They take no memory before the first call of Want.
  uint8_t* wanted() const { return wanted_.data<uint8_t>(); }
  static uint8_t WantedIn(int64_t step) { return 1 + (step + 255) % 255; }

  // An entry of the index is 0, or one more than a slot below some bits of its key, which spare most looks at a head.
  uint32_t* entries() const { return index_.data<uint32_t>(); }
  uint32_t MarkOf(const Key& key) const { return key.low * 0x9e3779b1U & ~slot_mask_; }
  uint32_t SlotOf(uint32_t entry) const { return (entry & slot_mask_) - 1; }
  uint64_t After(uint64_t bucket) const { return bucket + 1 == buckets_ ? 0 : bucket + 1; }
  // kAbsent if the key surely is, or else a slot that is most likely its own.
  uint32_t Guess(const Key& key) const;
  uint64_t BucketOf(uint32_t slot) const;
  void Enter(uint32_t slot);
  absl::Status Reindex(int64_t rows);

  const int floats_;
  uint32_t size_ = 0;
  // The most that size_ has been since memory was last given back.
  uint32_t touched_ = 0;
  Mapping records_;
  Mapping wanted_;
  bool marks_wanted_ = false;
  Mapping index_;
  uint64_t buckets_ = 0;
  uint32_t slot_mask_ = 0;
  uint32_t cold_hand_ = 0;
  uint32_t sweep_hand_ = 0;
};

}  // namespace halyard
