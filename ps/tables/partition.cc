#include "ps/tables/partition.h"

#include <unistd.h>

#include "storage/scratch_file.h"

namespace halyard {
namespace {

constexpr size_t kChunk = ResidentTable::kChunk;
constexpr double kShareOfFilter = 0.08;

// Packed rows on the scratch disk, in pieces.
struct ScratchRows {
  absl::Status Append(absl::string_view piece) {
    if (!file.valid()) {
      ASSIGN_OR_RETURN(file, NewScratchFile());
    }
    sizes.push_back(piece.size());
    return WriteAll(file, piece, "a scratch file");
  }

  absl::StatusOr<std::string> TakeNext() {
    std::string piece(sizes.front(), '\0');
    sizes.pop_front();
    if (pread(file.get(), piece.data(), piece.size(), taken) != piece.size()) {
      return OnTableDisk(SystemFailure("cannot read a scratch file"));
    }
    taken += piece.size();
    return piece;
  }

  Descriptor file;
  std::deque<size_t> sizes;
  int64_t taken = 0;
};

}  // namespace

Partition::Partition(std::span<const TableKind> kinds, ColdStore& store, int index, int count, int64_t budget_bytes)
    : kinds_(kinds),
      store_(store),
      index_(index),
      count_(count),
      room_for_rows_(budget_bytes * (1 - kShareOfFilter)),
      on_disk_(budget_bytes * kShareOfFilter),
      claimed_(kinds.size()) {
  for (const TableKind& kind : kinds) tables_.emplace_back(tables_.size(), kind);
}

int64_t Partition::bytes() const {
  int64_t bytes = 0;
  for (const ResidentTable& table : tables_) bytes += table.bytes();
  return bytes;
}

absl::Status Partition::KeepToBudget(int64_t now) {
  if (bytes() <= room_for_rows_) return absl::OkStatus();
  // A write of a row or two costs the store several times as much for each.
  const int64_t spare = std::min<int64_t>(room_for_rows_ / 256, 32 << 10);
  for (int64_t excess = bytes() - room_for_rows_ + spare; excess > 0;) {
    const int table = std::ranges::min_element(tables_, {}, &ResidentTable::coldness) - tables_.begin();
    ResidentTable& coldest = tables_[table];
    if (coldest.coldness() == INT64_MAX) break;
    excess -= coldest.bytes();
    if (const std::optional<Key> stored = coldest.Shed(now, shed_)) RETURN_IF_ERROR(on_disk_.Add(table, *stored));
    excess += coldest.bytes();
    if (shed_.size() >= kPackedRowsBytes) RETURN_IF_ERROR(store_.Write(std::exchange(shed_, {})));
  }
  RETURN_IF_ERROR(store_.Write(shed_));
  shed_.clear();
  return absl::OkStatus();
}

absl::Status Partition::TakeIn(absl::string_view packed, int64_t now) {
  for (Row row; !packed.empty(); ++misses_) {
    RETURN_IF_ERROR(UnpackRow(packed, row));
    from_disk_ += row.admitted();
    RETURN_IF_ERROR(tables_[row.id.table].Insert(row, now, /*wanted=*/true));
  }
  return absl::OkStatus();
}

absl::Status Partition::Resolve(Lock& lock, int table, std::span<const Key> keys, Use use, int64_t now,
                                uint32_t* slots) {
  ResidentTable& resident = tables_[table];
  while (true) {
    resident.Find(keys, use, now, slots);
    if (on_disk_.empty()) return absl::OkStatus();
    std::vector<Key> unknown;
    for (size_t i = 0; i < keys.size(); ++i) {
      if (slots[i] == RowCache::kAbsent && on_disk_.MayHold(table, keys[i]) && !resident.Awaits(keys[i]))
        unknown.push_back(keys[i]);
    }
    if (unknown.empty()) return absl::OkStatus();
    if (std::ranges::any_of(unknown, [&](const Key& key) { return claimed_[table].contains(key); })) {
      fetched_.wait(lock);
      continue;
    }
    ASSIGN_OR_RETURN(const std::string packed, store_.Read(table, unknown));
    RETURN_IF_ERROR(TakeIn(packed, now));
  }
}

absl::Status Partition::Read(const KeyList& list, int64_t now, float* rows) {
  Lock lock(mutex_);
  for (size_t table = 0; table < tables_.size(); ++table) {
    const auto& [keys, first_float] = list.tables[table];
    for (size_t next = 0; next < keys.size();) {
      Key chunk[kChunk];
      float* places[kChunk];
      uint32_t slots[kChunk];
      size_t count = 0;
      for (; next < keys.size() && count < kChunk; ++next) {
        chunk[count] = keys[next];
        places[count] = rows + first_float + next * kinds_[table].width;
        count += Owns(keys[next]);
      }
      RETURN_IF_ERROR(Resolve(lock, table, {chunk, count}, Use::kRead, now, slots));
      tables_[table].Read({chunk, count}, slots, places);
      served_ += count;
      RETURN_IF_ERROR(KeepToBudget(now));
    }
  }
  return absl::OkStatus();
}

absl::Status Partition::Update(std::span<const RowGradients> slots, std::span<const std::optional<UpdateRule>> rules,
                               int64_t now) {
  Lock lock(mutex_);
  for (size_t table = 0; table < tables_.size(); ++table) {
    const std::optional<UpdateRule>& rule = rules[table];
    if (!rule) continue;
    sum_.Take(slots, table, kinds_[table].width, index_, count_);
    for (size_t first = 0; first < sum_.keys().size(); first += kChunk) {
      const std::span<const Key> chunk = sum_.keys().subspan(first, std::min(kChunk, sum_.keys().size() - first));
      uint32_t found[kChunk];
      RETURN_IF_ERROR(Resolve(lock, table, chunk, Use::kUpdate, now, found));
      RETURN_IF_ERROR(tables_[table].Update(chunk, found, &sum_.rows()[first], *rule, now));
      RETURN_IF_ERROR(KeepToBudget(now));
    }
  }
  return absl::OkStatus();
}

void Partition::AddSquares(std::span<const RowGradients> slots, double* bins) {
  const Lock lock(mutex_);
  for (size_t table = 0; table < tables_.size(); ++table) {
    sum_.Take(slots, table, kinds_[table].width, index_, count_);
    sum_.AddSquares(bins + table * kSquareBins);
  }
}

std::vector<Key> Partition::Claim(int table, std::span<const Key> keys, int64_t now) {
  const Lock lock(mutex_);
  std::vector<Key> claimed;
  for (size_t next = 0; next < keys.size();) {
    Key chunk[kChunk];
    size_t count = 0;
    for (; next < keys.size() && count < kChunk; ++next) count += Owns(chunk[count] = keys[next]);
    tables_[table].Expect({chunk, count}, now, [&](const Key& key) {
      if (on_disk_.MayHold(table, key) && claimed_[table].insert(key).second) claimed.push_back(key);
    });
  }
  return claimed;
}

absl::Status Partition::Fetch(int table, std::span<const Key> claimed, int64_t now) {
  const absl::StatusOr<std::string> packed = store_.Read(table, claimed);
  const Lock lock(mutex_);
  for (const Key& key : claimed) claimed_[table].erase(key);
  fetched_.notify_all();
  RETURN_IF_ERROR(packed.status());
  return TakeIn(*packed, now);
}

absl::Status Partition::Insert(std::span<const Row> rows, int64_t now) {
  const Lock lock(mutex_);
  for (const Row& row : rows) {
    if (Owns(row.id.key)) RETURN_IF_ERROR(tables_[row.id.table].Insert(row, now, /*wanted=*/false));
  }
  return KeepToBudget(now);
}

absl::StatusOr<Partition::Frozen> Partition::Freeze(int64_t since, int64_t now) {
  const Lock lock(mutex_);
  Frozen frozen;
  const auto scratch = std::make_shared<ScratchRows>();
  std::string piece;
  for (ResidentTable& table : tables_) {
    ASSIGN_OR_RETURN(const int64_t changed, table.ForEachChange(since, now, [&](const Row& row) {
      PackRow(row, piece);
      if (piece.size() < kPackedRowsBytes) return absl::OkStatus();
      absl::Status written = OnTableDisk(scratch->Append(piece));
      piece.clear();
      return written;
    }));
    frozen.count += changed;
  }
  // The last piece stays in memory, so a small table needs no disk.
  frozen.rows = Unpacked([scratch, last = std::move(piece)]() mutable -> absl::StatusOr<std::string> {
    return scratch->sizes.empty() ? std::exchange(last, {}) : scratch->TakeNext();
  });
  return frozen;
}

void Partition::AddTo(proto::TableUse& use) {
  const Lock lock(mutex_);
  for (const ResidentTable& table : tables_) use.set_rows_in_memory(use.rows_in_memory() + table.rows());
  use.set_memory_bytes(use.memory_bytes() + bytes());
  use.set_rows_served(use.rows_served() + served_);
  use.set_misses(use.misses() + misses_);
  use.set_rows_from_disk(use.rows_from_disk() + from_disk_);
}

}  // namespace halyard
