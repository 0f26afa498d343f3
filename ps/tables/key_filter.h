#pragma once

#include <algorithm>

#include "tensor/key.h"
#include "tensor/memory.h"

namespace halyard {

// A Bloom filter of fixed size over tables' keys, with each key's bits in one word. It spares a new id the search of
// the cold store, whose own filters are one for each file. At five bits for each key it is wrong one time in nine. It
// takes no memory before the first key. Not thread-safe.
class KeyFilter {
 public:
  explicit KeyFilter(int64_t bytes) : words_(std::clamp<int64_t>(bytes / sizeof(uint64_t), 1, UINT32_MAX)) {}

  bool empty() const { return memory_.bytes() == 0; }

  absl::Status Add(int table, const Key& key) {
    if (empty()) {
      ASSIGN_OR_RETURN(memory_, Mapping::AllocateTightly(words_ * sizeof(uint64_t)));
    }
    WordOf(key) |= BitsOf(table, key);
    return absl::OkStatus();
  }

  bool MayHold(int table, const Key& key) const { return !empty() && (BitsOf(table, key) & ~WordOf(key)) == 0; }

 private:
  uint64_t& WordOf(const Key& key) const { return memory_.data<uint64_t>()[key.BucketAmong(words_)]; }

  static uint64_t BitsOf(int table, const Key& key) {
    const uint64_t hash = ((uint64_t{key.high} << 32 | key.low) + table) * 0x9e3779b97f4a7c15;
    return uint64_t{1} << (hash >> 58) | uint64_t{1} << (hash >> 52 & 63) | uint64_t{1} << (hash >> 46 & 63);
  }

  const uint64_t words_;
  Mapping memory_;
};

}  // namespace halyard
