#pragma once

#include <optional>

#include "absl/functional/function_ref.h"
#include "optim/initializer.h"
#include "optim/update.h"
#include "ps/tables/row_cache.h"
#include "storage/row.h"

namespace halyard {

// What all parts of one table have in common.
struct TableKind {
  TableKind(const proto::Variable& variable, int planes, float initial_state, int64_t seed)
      : policy(variable.table()),
        width(variable.shape(0)),
        planes(planes),
        initial_state(initial_state),
        initializer(variable, seed) {}

  proto::Table policy;
  int width;
  int planes;
  float initial_state;
  RowInitializer initializer;
};

// The ids of one table that are in memory, and the rules of admission and eviction. An id that is here at all is up to
// date here, whatever the disk holds. `now` is the number of updates applied. Not thread-safe.
class ResidentTable {
 public:
  // Keys come in chunks of at most this many.
  static constexpr size_t kChunk = 128;
  enum class Use { kRead, kUpdate };

  ResidentTable(int number, const TableKind& kind) : number_(number), kind_(kind), rows_(kind.width * kind.planes) {}

  int64_t rows() const { return rows_.size(); }
  int64_t bytes() const { return rows_.bytes() + waiting_.bytes(); }

  // Gives each key's slot, or RowCache::kAbsent if it has no row here. The slots last until the next call that is not
  // Read or Update.
  void Find(std::span<const Key> keys, Use use, int64_t now, uint32_t* slots);
  // Whether an id without a row here is known to have none on disk either.
  bool Awaits(const Key& key) const { return waiting_.Find(key) != RowCache::kAbsent; }
  // Holds on to the rows of a chunk of keys that the next step will use, and shows the keys that it knows nothing of.
  void Expect(std::span<const Key> keys, int64_t now, absl::FunctionRef<void(const Key&)> unknown);

  void Read(std::span<const Key> keys, const uint32_t* slots, float* const* values) const;

  // Counts a sighting of each key, creates the rows that are due, and applies the rule to all rows.
  absl::Status Update(std::span<const Key> keys, const uint32_t* slots, const float* const* gradients,
                      const UpdateRule& rule, int64_t now);

  // Takes in an id that is not here. A row may lack its optimizer state. With no values and no sightings, or once it is
  // evicted, it only records that there is nothing on disk.
  absl::Status Insert(const Row& row, int64_t now, bool wanted);

  // The step of the last id that Shed let go, which says how cold the rest are; or infinity if none is left.
  int64_t coldness() const { return std::min(ColdnessOf(kRows), ColdnessOf(kWaiting)); }
  // Lets a cold id go. If the disk must keep something of it, packs that and returns the key.
  std::optional<Key> Shed(int64_t now, std::string& packed);

  // Shows in order the ids that changed after step `since`, and returns their number.
  absl::StatusOr<int64_t> ForEachChange(int64_t since, int64_t now,
                                        const std::function<absl::Status(const Row&)>& visit);

 private:
  enum Pool { kRows, kWaiting };

  RowCache& cache(Pool pool) { return pool == kRows ? rows_ : waiting_; }
  int64_t ColdnessOf(Pool pool) const {
    return (pool == kRows ? rows_ : waiting_).size() > 0 ? shed_step_[pool] : INT64_MAX;
  }
  Row RowAt(Pool pool, uint32_t slot);
  bool IsWorthKeeping(const Row& row, int64_t now) const {
    return (row.admitted() || row.sightings > 0) && !IsEvicted(kind_.policy, row.step, now);
  }
  // Counts a sighting of an id that has no row, and says whether it gets one now.
  bool Admits(const Key& key, int64_t now);
  float* AddRow(const Key& key, int64_t step);

  const int number_;
  const TableKind& kind_;
  RowCache rows_;
  // The sightings so far of ids without a row.
  RowCache waiting_{1};
  int64_t shed_step_[2] = {};
  // Since the last sweep for evicted ids.
  int64_t added_ = 0;
};

}  // namespace halyard
