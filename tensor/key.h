// What finds a row of a table: an id and its column, in twelve bytes.
#pragma once

#include <compare>
#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

namespace halyard {

inline constexpr int kMostKeyColumns = 1 << 14;

// Whole numbers, and strings of up to ten bytes, are held exactly, so no two share a key. A longer string is held as a
// hash of 80 bits. The id's bits are scrambled reversibly, so any part of `high` and `low` serves as a hash.
// Checkpoints store keys, so none of this may change.
struct Key {
  enum class Kind : uint32_t { kPadding, kInteger, kText, kHashedText };

  static Key OfUnsigned(int column, uint64_t id) { return FromParts(Tag(Kind::kInteger, column, 0), id); }
  static Key OfSigned(int column, int64_t id) { return FromParts(Tag(Kind::kInteger, column, id < 0), id); }
  // A whole number in its plain decimal spelling is that number.
  static Key OfText(int column, absl::string_view text);
  // The inverse of `tag` and id().
  static Key FromParts(uint32_t tag, uint64_t id) {
    uint64_t x = id ^ Salt(tag);
    x = (x ^ (x >> 32)) * kFirstFactor;
    x = (x ^ (x >> 32)) * kSecondFactor;
    x ^= x >> 32;
    return {static_cast<uint32_t>(x >> 32), static_cast<uint32_t>(x), tag};
  }

  Kind kind() const { return static_cast<Kind>(tag >> 30); }
  int column() const { return tag >> 16 & (kMostKeyColumns - 1); }
  // A number's 64 bits, or a string's first eight bytes.
  uint64_t id() const;
  // As the data spelt it; a hashed string is # and 20 hexadecimal digits.
  std::string Spelling() const;

  // Keys fall into 65,536 logical shards, and each shard of a topology holds a run of those.
  int ShardAmong(int shards) const { return (high >> 16) * shards >> 16; }
  // These two do not follow from the shard, nor from each other.
  int PartitionAmong(int partitions) const { return (low & 0xffff) * partitions >> 16; }
  uint64_t BucketAmong(uint64_t buckets) const { return (high << 16 | low >> 16) * buckets >> 32; }

  bool operator==(const Key& other) const { return ((high ^ other.high) | (low ^ other.low) | (tag ^ other.tag)) == 0; }
  auto operator<=>(const Key&) const = default;

  template <typename State>
  friend State AbslHashValue(State state, const Key& key) {
    return State::combine(std::move(state), key.high, key.low);
  }

  uint32_t high = 0;
  uint32_t low = 0;
  // From the top: two bits of kind, 14 of column, and 16 that hold a number's sign or a string's last two bytes.
  uint32_t tag = 0;

 private:
  static constexpr uint64_t kFirstFactor = 0xbf58476d1ce4e5b9;
  static constexpr uint64_t kSecondFactor = 0x94d049bb133111eb;

  static uint32_t Tag(Kind kind, uint32_t column, uint16_t rest) {
    return static_cast<uint32_t>(kind) << 30 | column << 16 | rest;
  }
  static uint64_t Salt(uint32_t tag) { return tag * uint64_t{0x9e3779b97f4a7c15}; }
};

static_assert(sizeof(Key) == 12);

}  // namespace halyard
