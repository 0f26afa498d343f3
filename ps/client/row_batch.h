#pragma once

#include <span>
#include <vector>

#include "ps/tables/parcel.h"
#include "tensor/key_numbering.h"

namespace halyard {

// The rows that one slot needs of all tables: each once, listed for the shard that holds it. It knows no model, and
// keeps its memory from one slot to the next.
class RowBatch {
 public:
  // Where an id's row lies, in its shard's answer and among that shard's gradients.
  struct Place {
    // Negative for padding.
    int32_t shard;
    uint32_t first_float;
  };

  RowBatch(int shards, int tables) : lists_(shards, {std::vector<uint32_t>(tables)}), places_(tables) {}

  // Call it for each table in turn, with all of the slot's ids. Table 0 starts anew.
  void Set(int table, int width, std::span<const Key> ids);

  // One for each id.
  std::span<const Place> places(int table) const { return places_[table]; }

  // In the rows of one shard.
  int64_t floats(int shard) const { return lists_[shard].floats; }
  // Writes one shard's keys as a parcel's list, and returns its size in bytes.
  int64_t WriteList(int shard, std::byte* out) const;
  // One shard's, table after table.
  std::span<const Key> keys(int shard) const { return lists_[shard].keys; }
  int64_t count(int shard, int table) const { return lists_[shard].counts[table]; }

 private:
  struct List {
    std::vector<uint32_t> counts;
    std::vector<Key> keys;
    int64_t floats = 0;
  };

  std::vector<List> lists_;
  std::vector<std::vector<Place>> places_;
  KeyNumbering numbering_;
  std::vector<Place> by_number_;
};

}  // namespace halyard
