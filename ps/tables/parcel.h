// The keyed part of a slot: what a replica and one shard exchange about all tables at once.
#pragma once

#include <span>
#include <vector>

#include "base/portable.h"
#include "base/status.h"
#include "proto/shard.pb.h"
#include "tensor/key.h"
#include "tensor/memory.h"

namespace halyard {

// A parcel is a list of keys, a list of keys that a later step will ask for, and a gradient for each key of the first
// list. A list is a count for each table, and then the tables' keys. Rows, as gradients and as a shard's answer, lie
// end to end in the order of their keys. Positions are in bytes.
class ParcelMap {
 public:
  explicit ParcelMap(const proto::Sharding& sharding) {
    for (const proto::Sharding::Table& table : sharding.tables()) {
      list_bytes_ += sizeof(uint32_t) + table.most_keys() * sizeof(Key);
      rows_bytes_ += table.most_keys() * table.width() * sizeof(float);
    }
    list_bytes_ = RoundUp<int64_t>(list_bytes_, 64);
    rows_bytes_ = RoundUp(rows_bytes_, kPageBytes);
  }

  static int64_t keys() { return 0; }
  int64_t keys_ahead() const { return list_bytes_; }
  int64_t gradients() const { return 2 * list_bytes_; }
  int64_t rows_bytes() const { return rows_bytes_; }
  int64_t size() const { return RoundUp(gradients() + rows_bytes_, kPageBytes); }

 private:
  int64_t list_bytes_ = 0;
  int64_t rows_bytes_ = 0;
};

// A view of a list of keys.
struct KeyList {
  struct OfTable {
    std::span<const Key> keys;
    // Where their rows begin.
    int64_t first_float = 0;
  };

  // Checks its counts.
  static absl::StatusOr<KeyList> At(const std::byte* start, const proto::Sharding& sharding) {
    KeyList list;
    const auto* count = reinterpret_cast<const uint32_t*>(start);
    const auto* next = reinterpret_cast<const Key*>(count + sharding.tables_size());
    for (const proto::Sharding::Table& table : sharding.tables()) {
      const std::span keys(next, *count++);
      if (keys.size() > table.most_keys()) return Failure("received too many keys");
      list.tables.push_back({keys, list.floats});
      list.floats += keys.size() * table.width();
      next += keys.size();
    }
    return list;
  }

  std::vector<OfTable> tables;
  // In the rows of all its keys.
  int64_t floats = 0;
};

// One slot's gradients for one shard's rows.
struct RowGradients {
  static absl::StatusOr<RowGradients> In(const std::byte* parcel, const proto::Sharding& sharding) {
    ASSIGN_OR_RETURN(KeyList keys, KeyList::At(parcel + ParcelMap::keys(), sharding));
    return RowGradients{std::move(keys), reinterpret_cast<const float*>(parcel + ParcelMap(sharding).gradients())};
  }

  KeyList keys;
  const float* rows = nullptr;
};

}  // namespace halyard
