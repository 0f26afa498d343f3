#include "ps/tables/row_cache.h"

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>

namespace halyard {
namespace {

// The index is searched linearly, and grows from the second share of full to the first.
constexpr double kFullest = 0.8;
constexpr double kFreshlyFull = 0.6;
// Most searches end within so many entries.
constexpr int kWindow = 8;
constexpr int kColdSample = 8;
constexpr int64_t kMostIdleBytes = 1 << 20;

// A tight loop of loads waits for many lines side by side. A burst of prefetches would not: Zen 3 drops those that find
// its miss buffers full, and then takes four times as long.
template <typename T>
void Touch(const T& value) {
  [[maybe_unused]] const T loaded = *static_cast<const volatile T*>(&value);
}

}  // namespace

uint32_t RowCache::Find(const Key& key) const {
  if (size_ == 0) return kAbsent;
  const uint32_t mark = MarkOf(key);
  for (uint64_t at = key.BucketAmong(buckets_); entries()[at] != 0; at = After(at)) {
    const uint32_t entry = entries()[at];
    if ((entry & ~slot_mask_) == mark && head(SlotOf(entry)).key == key) return SlotOf(entry);
  }
  return kAbsent;
}

void RowCache::Find(std::span<const Key> keys, int floats, uint32_t* slots) const {
  if (size_ == 0) {
    std::fill_n(slots, keys.size(), kAbsent);
    return;
  }
  for (const Key& key : keys) {
    const uint64_t first = key.BucketAmong(buckets_);
    Touch(entries()[first]);
    Touch(entries()[std::min(first + kWindow, buckets_) - 1]);
  }
  for (size_t i = 0; i < keys.size(); ++i) slots[i] = Guess(keys[i]);
  Warm({slots, keys.size()}, floats);
  for (size_t i = 0; i < keys.size(); ++i) {
    if (slots[i] != kAbsent && head(slots[i]).key != keys[i]) slots[i] = Find(keys[i]);
  }
}

void RowCache::Warm(std::span<const uint32_t> slots, int floats) const {
  // The processor follows a longer row by itself.
  constexpr int kLineFloats = 16, kMostFloats = 4 * kLineFloats;
  if (size_ == 0) return;
  floats = std::min(floats, kMostFloats);
  for (uint32_t slot : slots) {
    slot = std::min(slot, size_ - 1);
    Touch(head(slot).key.high);
    for (int at = floats; at > 0; at -= kLineFloats) Touch(values(slot)[at - 1]);
  }
}

inline uint32_t RowCache::Guess(const Key& key) const {
  const uint32_t mark = MarkOf(key);
  // Where a search ends cannot be foreseen, so within a window no branch depends on it.
  for (uint64_t first = key.BucketAmong(buckets_); first + kWindow <= buckets_; first += kWindow) {
    constexpr std::array<uint32_t, kWindow> kBits = {1, 2, 4, 8, 16, 32, 64, 128};
    const uint32_t* window = entries() + first;
    uint32_t ends = 0;
#pragma omp simd reduction(| : ends)
    for (int i = 0; i < kWindow; ++i) ends |= kBits[i] & -((window[i] == 0) | ((window[i] & ~slot_mask_) == mark));
    if (ends != 0) return SlotOf(window[std::countr_zero(ends)]);
  }
  return Find(key);
}

absl::Status RowCache::Reserve(int64_t more) {
  const int64_t rows = size_ + more;
  RETURN_IF_ERROR(records_.Grow(rows * record_bytes()));
  RETURN_IF_ERROR(wanted_.Grow(rows));
  const bool mostly_empty = index_.bytes() > kPageBytes && rows < buckets_ / 8;
  return rows > kFullest * buckets_ || mostly_empty ? Reindex(rows) : absl::OkStatus();
}

absl::Status RowCache::Reindex(int64_t rows) {
  // The new index takes memory only as it is filled, by when the old one is gone.
  ASSIGN_OR_RETURN(index_, Mapping::AllocateTightly((rows / kFreshlyFull + 1) * sizeof(uint32_t)));
  buckets_ = std::min<uint64_t>(index_.bytes() / sizeof(uint32_t), UINT32_MAX);
  slot_mask_ = std::bit_ceil(buckets_) - 1;
  constexpr uint32_t kAhead = 16;
  for (uint32_t slot = 0; slot < size_; ++slot) {
    if (slot + kAhead < size_) __builtin_prefetch(entries() + head(slot + kAhead).key.BucketAmong(buckets_), 1);
    Enter(slot);
  }
  return absl::OkStatus();
}

void RowCache::Enter(uint32_t slot) {
  const Key& key = head(slot).key;
  uint64_t at = key.BucketAmong(buckets_);
  while (entries()[at] != 0) at = After(at);
  entries()[at] = MarkOf(key) | (slot + 1);
}

uint32_t RowCache::Add(const Key& key, uint32_t step) {
  head(size_) = {key, step};
  if (marks_wanted_) wanted()[size_] = 0;
  Enter(size_);
  touched_ = std::max(touched_, size_ + 1);
  return size_++;
}

uint64_t RowCache::BucketOf(uint32_t slot) const {
  uint64_t at = head(slot).key.BucketAmong(buckets_);
  while (SlotOf(entries()[at]) != slot) at = After(at);
  return at;
}

void RowCache::Erase(uint32_t slot) {
  // Later entries of the run move up into the hole, unless that would put one before its own bucket.
  uint64_t hole = BucketOf(slot);
  for (uint64_t at = After(hole); entries()[at] != 0; at = After(at)) __builtin_prefetch(&head(SlotOf(entries()[at])));
  for (uint64_t at = After(hole); entries()[at] != 0; at = After(at)) {
    const uint64_t own = head(SlotOf(entries()[at])).key.BucketAmong(buckets_);
    const bool stays = hole < at ? hole < own && own <= at : hole < own || own <= at;
    if (!stays) entries()[std::exchange(hole, at)] = entries()[at];
  }
  entries()[hole] = 0;

  if (const uint32_t last = --size_; slot != last) {
    entries()[BucketOf(last)] = MarkOf(head(last).key) | (slot + 1);
    head(slot) = head(last);
    if (marks_wanted_) wanted()[slot] = wanted()[last];
    std::copy_n(values(last), floats_, values(slot));
  }
  if ((touched_ - size_) * row_bytes() < std::max(kMostIdleBytes, bytes() / 64)) return;
  records_.Release(size_ * record_bytes());
  wanted_.Release(size_);
  touched_ = size_;
}

uint32_t RowCache::NextCold(int64_t now) {
  const auto warmth = [&](uint32_t slot) {
    return std::pair(wanted()[slot] == WantedIn(now) || wanted()[slot] == WantedIn(now - 1), head(slot).step);
  };
  if (cold_hand_ >= size_) cold_hand_ = 0;
  const uint32_t end = std::min(cold_hand_ + kColdSample, size_);
  return std::ranges::min(std::views::iota(std::exchange(cold_hand_, end), end), {}, warmth);
}

void RowCache::Sweep(int64_t count, int64_t step) {
  for (count = std::min<int64_t>(count, size_); count > 0 && size_ > 0; --count) {
    if (sweep_hand_ >= size_) sweep_hand_ = 0;
    if (head(sweep_hand_).step <= step) {
      Erase(sweep_hand_);
    } else {
      ++sweep_hand_;
    }
  }
}

}  // namespace halyard
