#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "tensor/key.h"

namespace halyard {

// Numbers the distinct keys of one batch in the order that they first come. Unlike a general hash map, it does not
// hash them again, and never grows.
class KeyNumbering {
 public:
  // Forgets all keys, and makes room for so many.
  void Start(int64_t most) {
    buckets_.assign(4 * most + 1, kNone);
    keys_.resize(std::max<size_t>(keys_.size(), most + 1));
    size_ = 0;
  }

  // The key's number, which is the size that keys() had if it is new.
  uint32_t NumberOf(const Key& key) {
    // Whether a key is new cannot be foreseen, so no branch depends on it.
    keys_[size_] = key;
    for (uint64_t at = key.BucketAmong(buckets_.size());; at = at + 1 == buckets_.size() ? 0 : at + 1) {
      const uint32_t number = std::min(buckets_[at], size_);
      if (keys_[number] != key) continue;
      buckets_[at] = number;
      size_ += number == size_;
      return number;
    }
  }

  std::span<const Key> keys() const { return {keys_.data(), size_}; }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  std::vector<uint32_t> buckets_;
  std::vector<Key> keys_;
  uint32_t size_ = 0;
};

}  // namespace halyard
