#include "ps/tables/resident_table.h"

#include <cstring>

#include "tensor/layout.h"
#include "tensor/short_row.h"

namespace halyard {
namespace {

// Ids looked at for each that is added, so that about one in so many of those in memory is an evicted one.
constexpr int kSweptPerAdded = 8;

}  // namespace

void ResidentTable::Find(std::span<const Key> keys, Use use, int64_t now, uint32_t* slots) {
  const bool evicts = kind_.policy.has_evict_after_steps();
  if (evicts) {
    const int64_t count = kSweptPerAdded * std::exchange(added_, 0);
    for (const Pool pool : {kRows, kWaiting}) cache(pool).Sweep(count, now - kind_.policy.evict_after_steps());
  }
  rows_.Find(keys, use == Use::kRead ? kind_.width : rows_.floats(), slots);
  const auto evicted = [&](uint32_t slot) {
    return slot != RowCache::kAbsent && IsEvicted(kind_.policy, rows_.head(slot).step, now);
  };
  if (!evicts || std::none_of(slots, slots + keys.size(), evicted)) return;
  for (const Key& key : keys) {
    if (const uint32_t slot = rows_.Find(key); evicted(slot)) rows_.Erase(slot);
  }
  rows_.Find(keys, 0, slots);
}

void ResidentTable::Read(std::span<const Key> keys, const uint32_t* slots, float* const* values) const {
  for (size_t i = 0; i < keys.size(); ++i) {
    if (slots[i] == RowCache::kAbsent) {
      kind_.initializer.FillAbsent(keys[i], values[i]);
    } else {
      CopyShortRow(rows_.values(slots[i]), kind_.width, values[i]);
    }
  }
}

void ResidentTable::Expect(std::span<const Key> keys, int64_t now, absl::FunctionRef<void(const Key&)> unknown) {
  uint32_t slots[kChunk];
  rows_.Find(keys, 0, slots);
  for (size_t i = 0; i < keys.size(); ++i) {
    if (slots[i] != RowCache::kAbsent) {
      rows_.Want(slots[i], now);
    } else if (!Awaits(keys[i])) {
      unknown(keys[i]);
    }
  }
}

bool ResidentTable::Admits(const Key& key, int64_t now) {
  uint32_t slot = waiting_.Find(key);
  const bool remembered = slot != RowCache::kAbsent && !IsEvicted(kind_.policy, waiting_.head(slot).step, now);
  const int sightings = 1 + (remembered ? static_cast<int>(*waiting_.values(slot)) : 0);
  if (sightings >= kind_.policy.admit_after()) {
    if (slot != RowCache::kAbsent) waiting_.Erase(slot);
    return true;
  }
  if (slot == RowCache::kAbsent) {
    slot = waiting_.Add(key, 0);
    ++added_;
  }
  waiting_.head(slot).step = now + 1;
  *waiting_.values(slot) = sightings;
  return false;
}

float* ResidentTable::AddRow(const Key& key, int64_t step) {
  ++added_;
  float* row = rows_.values(rows_.Add(key, step));
  std::fill(row + kind_.width, row + rows_.floats(), 0);
  if (kind_.planes > 1) std::fill_n(row + kind_.width, kind_.width, kind_.initial_state);
  return row;
}

absl::Status ResidentTable::Update(std::span<const Key> keys, const uint32_t* slots, const float* const* gradients,
                                   const UpdateRule& rule, int64_t now) {
  const int64_t absent = std::count(slots, slots + keys.size(), RowCache::kAbsent);
  RETURN_IF_ERROR(rows_.Reserve(absent));
  if (kind_.policy.admit_after() > 1) RETURN_IF_ERROR(waiting_.Reserve(absent));
  float* rows[kChunk];
  const float* applied[kChunk];
  size_t count = 0;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (slots[i] != RowCache::kAbsent) {
      rows_.head(slots[i]).step = now + 1;
      rows[count] = rows_.values(slots[i]);
    } else if (Admits(keys[i], now)) {
      rows[count] = AddRow(keys[i], now + 1);
      kind_.initializer.Draw(keys[i], rows[count]);
    } else {
      continue;
    }
    applied[count++] = gradients[i];
  }
  UpdateRows(rule, {applied, count}, rows, kind_.width);
  return absl::OkStatus();
}

absl::Status ResidentTable::Insert(const Row& row, int64_t now, bool wanted) {
  const bool kept = IsWorthKeeping(row, now);
  if (kept && row.admitted()) {
    const size_t floats = row.values.size() / sizeof(float);
    if (row.values.size() % sizeof(float) != 0 || (floats != kind_.width && floats != rows_.floats())) {
      return Failure("received a row of the wrong length");
    }
    RETURN_IF_ERROR(rows_.Reserve(1));
    std::memcpy(AddRow(row.id.key, row.step), row.values.data(), row.values.size());
    if (wanted) rows_.Want(rows_.size() - 1, now);
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(waiting_.Reserve(1));
  ++added_;
  *waiting_.values(waiting_.Add(row.id.key, kept ? row.step : now)) = kept ? row.sightings : 0;
  return absl::OkStatus();
}

Row ResidentTable::RowAt(Pool pool, uint32_t slot) {
  const RowCache::Head& head = cache(pool).head(slot);
  Row row = {{number_, head.key}, head.step};
  if (pool == kRows) {
    row.values = {reinterpret_cast<const char*>(rows_.values(slot)), rows_.floats() * sizeof(float)};
  } else {
    row.sightings = *waiting_.values(slot);
  }
  return row;
}

std::optional<Key> ResidentTable::Shed(int64_t now, std::string& packed) {
  const Pool pool = ColdnessOf(kRows) <= ColdnessOf(kWaiting) ? kRows : kWaiting;
  const uint32_t slot = cache(pool).NextCold(now);
  const Row row = RowAt(pool, slot);
  shed_step_[pool] = row.step;
  const bool kept = IsWorthKeeping(row, now);
  if (kept) PackRow(row, packed);
  cache(pool).Erase(slot);
  return kept ? std::optional(row.id.key) : std::nullopt;
}

absl::StatusOr<int64_t> ResidentTable::ForEachChange(int64_t since, int64_t now,
                                                     const std::function<absl::Status(const Row&)>& visit) {
  // Eight bytes each, since there may be as many as there are rows. Numbers past the rows' are of ids that wait.
  struct Change {
    uint32_t key_high;
    uint32_t number;
  };
  const auto row_of = [&](uint32_t number) {
    return number < rows_.size() ? RowAt(kRows, number) : RowAt(kWaiting, number - rows_.size());
  };
  const uint32_t all = rows_.size() + waiting_.size();
  ASSIGN_OR_RETURN(const Mapping room, Mapping::AllocateTightly(all * sizeof(Change)));
  size_t count = 0;
  for (uint32_t number = 0; number < all; ++number) {
    const Row row = row_of(number);
    if (row.step > since && IsWorthKeeping(row, now)) room.data<Change>()[count++] = {row.id.key.high, number};
  }
  const std::span changes(room.data<Change>(), count);
  std::ranges::sort(changes, [&](Change a, Change b) {
    return a.key_high != b.key_high ? a.key_high < b.key_high : row_of(a.number).id < row_of(b.number).id;
  });
  for (const Range chunk : Range{0, std::ssize(changes)}.Pieces(kChunk)) {
    uint32_t numbers[kChunk];
    std::ranges::transform(changes.subspan(chunk.begin, chunk.size()), numbers, &Change::number);
    const std::span some(numbers, chunk.size());
    rows_.Warm(some, rows_.floats());
    for (const uint32_t number : some) RETURN_IF_ERROR(visit(row_of(number)));
  }
  return count;
}

}  // namespace halyard
