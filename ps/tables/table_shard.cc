#include "ps/tables/table_shard.h"

#include "optim/optimizer.h"

namespace halyard {
namespace {

// Of the budget. The rest is for sorting a checkpoint's rows, and for what the store's threads leave unused in the
// heap.
constexpr double kShareOfRows = 0.58;
constexpr double kShareOfStore = 0.24;
// Rows of the least size then stay within RowCache::kMostRows.
constexpr int64_t kMostPartitionBytes = 20 * RowCache::kMostRows;
// A disk serves several reads at once.
constexpr size_t kFetchers = 24;
constexpr int64_t kKeysPerFetch = 32;
constexpr int64_t kLastStep = UINT32_MAX;

std::vector<TableKind> KindsOf(const proto::ShardSpec& spec) {
  std::vector<TableKind> kinds;
  for (const proto::Variable& variable : spec.variables()) {
    if (!variable.has_table()) continue;
    kinds.emplace_back(variable, PlaneNames(spec.optimizer()).size(), InitialState(spec.optimizer()), spec.seed());
  }
  return kinds;
}

std::vector<proto::Table> PoliciesOf(const std::vector<TableKind>& kinds) {
  std::vector<proto::Table> policies(kinds.size());
  std::ranges::transform(kinds, policies.begin(), &TableKind::policy);
  return policies;
}

}  // namespace

TableShard::TableShard(const proto::ShardSpec& spec, ThreadTeam& team)
    : team_(team),
      budget_bytes_(spec.table_memory_bytes()),
      kinds_(KindsOf(spec)),
      store_(PoliciesOf(kinds_), budget_bytes_ * kShareOfStore, spec.step() > 0 ? spec.step() : -1) {
  const int count = std::max<int64_t>(spec.threads(), DivideUp(budget_bytes_, kMostPartitionBytes));
  for (int index = 0; index < count; ++index) {
    partitions_.emplace_back(kinds_, store_, index, count, budget_bytes_ * kShareOfRows / count);
  }
}

absl::Status TableShard::status() const {
  const std::lock_guard lock(status_mutex_);
  return status_;
}

void TableShard::Fail(const absl::Status& status) {
  const std::lock_guard lock(status_mutex_);
  status_.Update(status);
}

absl::Status TableShard::OnEachPartition(absl::FunctionRef<absl::Status(int)> work) {
  RETURN_IF_ERROR(status());
  team_.ForEach(partitions_.size(), [&](int64_t index) { Fail(work(index)); });
  return status();
}

absl::Status TableShard::Read(const KeyList& keys, int64_t now, float* rows) {
  return OnEachPartition([&](int index) { return partitions_[index].Read(keys, now, rows); });
}

void TableShard::FetchAhead(const KeyList& keys, int64_t now) {
  if (!spills()) return;
  fetchers_.resize(kFetchers);
  for (Partition& partition : partitions_) {
    for (size_t table = 0; table < kinds_.size(); ++table) {
      const std::vector<Key> claimed = partition.Claim(table, keys.tables[table].keys, now);
      for (const Range part : Range{0, std::ssize(claimed)}.Pieces(kKeysPerFetch)) {
        fetchers_[fetches_++ % kFetchers].Post(
            [this, &partition, table, now,
             some = std::vector(claimed.begin() + part.begin, claimed.begin() + part.end)] {
              Fail(partition.Fetch(table, some, now));
            });
      }
    }
  }
}

void TableShard::Update(std::span<const RowGradients> slots, std::span<const std::optional<UpdateRule>> rules,
                        int64_t now) {
  if (now >= kLastStep) Fail(BadInput("a sparse embedding trains for at most ", kLastStep, " steps"));
  OnEachPartition([&](int index) { return partitions_[index].Update(slots, rules, now); }).IgnoreError();
}

void TableShard::Measure(std::span<const RowGradients> slots, double* bins) {
  const size_t count = kinds_.size() * kSquareBins;
  std::vector<double> parts(partitions_.size() * count);
  team_.ForEach(partitions_.size(),
                [&](int64_t index) { partitions_[index].AddSquares(slots, &parts[index * count]); });
  std::fill_n(bins, count, 0);
  for (size_t i = 0; i < parts.size(); ++i) bins[i % count] += parts[i];
}

absl::Status TableShard::Write(absl::string_view packed, int64_t now) {
  std::vector<Row> rows;
  while (!packed.empty()) {
    Row& row = rows.emplace_back();
    RETURN_IF_ERROR(UnpackRow(packed, row));
    if (row.id.table < 0 || row.id.table >= kinds_.size() || row.step < 0 || row.step > now || row.sightings < 0 ||
        row.sightings > UINT16_MAX) {
      return Failure("received a row that fits no table");
    }
  }
  return OnEachPartition([&](int index) { return partitions_[index].Insert(rows, now); });
}

absl::StatusOr<proto::TableUse> TableShard::Freeze(int64_t since, int64_t now) {
  const std::lock_guard lock(frozen_mutex_);
  frozen_.reset();
  std::vector<Partition::Frozen> in_memory(partitions_.size());
  RETURN_IF_ERROR(OnEachPartition([&](int index) {
    ASSIGN_OR_RETURN(in_memory[index], partitions_[index].Freeze(since, now));
    return absl::OkStatus();
  }));
  // Fetchers may be at work, but they only copy from the store, so no row is missed between the two.
  RowCursors cursors;
  ASSIGN_OR_RETURN(int64_t changed, store_.Freeze(since, now, cursors));
  for (Partition::Frozen& frozen : in_memory) {
    changed += frozen.count;
    cursors.push_back(std::move(frozen.rows));
  }
  frozen_ = Merged(std::move(cursors));
  proto::TableUse use;
  use.set_rows_changed(changed);
  use.set_budget_bytes(budget_bytes_);
  for (Partition& partition : partitions_) partition.AddTo(use);
  return use;
}

absl::StatusOr<std::string> TableShard::NextFrozen() {
  const std::lock_guard lock(frozen_mutex_);
  if (!frozen_) return Failure("no rows have been set aside");
  ASSIGN_OR_RETURN(std::string packed, frozen_->NextPacked());
  if (packed.empty()) frozen_.reset();
  return packed;
}

}  // namespace halyard
