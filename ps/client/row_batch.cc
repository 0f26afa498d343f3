#include "ps/client/row_batch.h"

#include <algorithm>

namespace halyard {

void RowBatch::Set(int table, int width, std::span<const Key> ids) {
  for (List& list : lists_) {
    list.counts[table] = 0;
    if (table > 0) continue;
    list.keys.clear();
    list.floats = 0;
  }
  // The numbers wait in the places, so that each loop has few branches that it cannot foresee.
  std::vector<Place>& places = places_[table];
  places.resize(ids.size());
  numbering_.Start(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) places[i].first_float = numbering_.NumberOf(ids[i]);
  by_number_.clear();
  for (const Key& key : numbering_.keys()) {
    if (key.kind() == Key::Kind::kPadding) {
      by_number_.push_back({-1, 0});
      continue;
    }
    const int shard = key.ShardAmong(lists_.size());
    List& list = lists_[shard];
    by_number_.push_back({shard, static_cast<uint32_t>(list.floats)});
    list.keys.push_back(key);
    list.floats += width;
    ++list.counts[table];
  }
  for (Place& place : places) place = by_number_[place.first_float];
}

int64_t RowBatch::WriteList(int shard, std::byte* out) const {
  const List& list = lists_[shard];
  uint32_t* keys = std::ranges::copy(list.counts, reinterpret_cast<uint32_t*>(out)).out;
  return reinterpret_cast<std::byte*>(std::copy(list.keys.begin(), list.keys.end(), reinterpret_cast<Key*>(keys))) -
         out;
}

}  // namespace halyard
