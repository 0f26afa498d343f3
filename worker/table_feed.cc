#include "worker/table_feed.h"

#include "nn/backend/device.h"
#include "tensor/short_row.h"

namespace halyard {
namespace {

using Places = std::span<const RowBatch::Place>;

// Rows come from another process's cache, in no order.
constexpr size_t kPlacesAhead = 16;

int CountPresent(Places places) {
  return std::ranges::count_if(places, [](RowBatch::Place place) { return place.shard >= 0; });
}

float WeightOf(const TableLookup& lookup, Places pooled) {
  return lookup.mean ? 1.0F / std::max(CountPresent(pooled), 1) : 1;
}

template <typename Float>
[[gnu::always_inline]] inline void PrefetchAhead(Places places, size_t index, std::span<Float* const> rows) {
  if (index + kPlacesAhead >= places.size()) return;
  const RowBatch::Place later = places[index + kPlacesAhead];
  if (later.shard >= 0) __builtin_prefetch(rows[later.shard] + later.first_float);
}

}  // namespace

absl::Status TableFeed::List(std::span<const uint32_t> examples, RowBatch& batch) {
  Faults faults;
  const BatchView view = {
      examples_.features, examples_.row_bytes, examples.data(), static_cast<int>(examples.size()), 1, &faults};
  for (size_t table = 0; table < lookups_.size(); ++table) {
    const op::Lookup& ids = lookups_[table].ids;
    keys_.resize(examples.size() * ids.count);
    const auto input_of = [&](int row) {
      return static_cast<const char*>(view.features) + examples[row] * view.row_bytes + ids.input.offset;
    };
    Key* next = keys_.data();
    for (int row = 0; row < view.rows; ++row) {
      constexpr int kRowsAhead = 4;
      const int64_t bytes = ids.count * ElementBytes(ids.input.type);
      for (int64_t at = 0; row + kRowsAhead < view.rows && at < bytes; at += 64)
        __builtin_prefetch(input_of(row + kRowsAhead) + at);
      if (ids.input.type == ElementType::kKey) {
        next = std::copy_n(reinterpret_cast<const Key*>(input_of(row)), ids.count, next);
        continue;
      }
      for (int index = 0; index < ids.count; ++index) {
        const int id = ids.IdAt(view, row, index);
        *next++ = id == 0 && lookups_[table].zero_pads ? Key() : Key::OfSigned(0, id);
      }
    }
    batch.Set(table, ids.width, keys_);
  }
  return CheckFaults(faults);
}

void TableFeed::Pool(const RowBatch& batch, std::span<const float* const> rows, float* variables) const {
  for (size_t table = 0; table < lookups_.size(); ++table) {
    const TableLookup& lookup = lookups_[table];
    const Places places = batch.places(table);
    const int width = lookup.ids.width;
    float* vector = variables + lookup.offset;
    const int64_t all = graph_rows_ * lookup.vectors(), filled = places.size() / lookup.pooled;
    float* mask = vector + all * width;
    std::fill(vector + filled * width, mask, 0);
    if (lookup.has_mask) std::fill(mask + filled, mask + all, 0);
    for (size_t first = 0; first < places.size(); first += lookup.pooled, vector += width) {
      const Places pooled = places.subspan(first, lookup.pooled);
      if (lookup.has_mask) *mask++ = CountPresent(pooled) > 0;
      if (pooled.size() == 1 && pooled[0].shard >= 0) {
        PrefetchAhead(places, first, rows);
        CopyShortRow(rows[pooled[0].shard] + pooled[0].first_float, width, vector);
        continue;
      }
      std::fill_n(vector, width, 0);
      const float weight = WeightOf(lookup, pooled);
      for (size_t i = 0; i < pooled.size(); ++i) {
        PrefetchAhead(places, first + i, rows);
        if (pooled[i].shard >= 0) AddScaledRow(rows[pooled[i].shard] + pooled[i].first_float, weight, width, vector);
      }
    }
  }
}

void TableFeed::Spread(const RowBatch& batch, const float* gradients, std::span<float* const> rows) const {
  for (size_t table = 0; table < lookups_.size(); ++table) {
    const TableLookup& lookup = lookups_[table];
    if (!lookup.trained) continue;
    const Places places = batch.places(table);
    const int width = lookup.ids.width;
    const float* gradient = gradients + lookup.offset;
    for (size_t first = 0; first < places.size(); first += lookup.pooled, gradient += width) {
      const Places pooled = places.subspan(first, lookup.pooled);
      const float weight = WeightOf(lookup, pooled);
      for (size_t i = 0; i < pooled.size(); ++i) {
        PrefetchAhead(places, first + i, rows);
        if (pooled[i].shard >= 0) AddScaledRow(gradient, weight, width, rows[pooled[i].shard] + pooled[i].first_float);
      }
    }
  }
}

}  // namespace halyard
