#include "tools/tables/saved_rows.h"

#include <cstring>

namespace halyard {
namespace {

constexpr int64_t kMostRememberedBytes = 128 << 20;
constexpr int64_t kEntryBytes = 48;

}  // namespace

SavedRows::SavedRows(Checkpoint checkpoint, int64_t seed)
    : checkpoint_(std::move(checkpoint)), recent_(checkpoint_.layout().tables().size()) {
  for (size_t table = 0; table < recent_.size(); ++table)
    initializers_.emplace_back(checkpoint_.layout().table(table), seed);
}

absl::StatusOr<size_t> SavedRows::Remember(int table, const Key& key) {
  if (const auto known = recent_[table].find(key); known != recent_[table].end()) return known->second;
  const int64_t width = checkpoint_.layout().table(table).shape(0);
  ASSIGN_OR_RETURN(const std::optional<Row> row, checkpoint_.tables().Find({table, key}));
  const size_t at = remembered_.size();
  remembered_.resize(at + width);
  remembered_bytes_ += kEntryBytes + width * sizeof(float);
  if (row && row->admitted()) {
    std::memcpy(&remembered_[at], row->values.data(), width * sizeof(float));
  } else {
    initializers_[table].FillAbsent(key, &remembered_[at]);
  }
  return recent_[table][key] = at;
}

absl::StatusOr<const float*> SavedRows::Read(const RowBatch& batch) {
  if (remembered_bytes_ > kMostRememberedBytes) {
    for (auto& table : recent_) table.clear();
    remembered_.clear();
    remembered_bytes_ = 0;
  }
  rows_.resize(batch.floats(0));
  float* next = rows_.data();
  const Key* key = batch.keys(0).data();
  for (size_t table = 0; table < recent_.size(); ++table) {
    for (int64_t i = 0; i < batch.count(0, table); ++i) {
      ASSIGN_OR_RETURN(const size_t at, Remember(table, *key++));
      next = std::copy_n(&remembered_[at], checkpoint_.layout().table(table).shape(0), next);
    }
  }
  return rows_.data();
}

}  // namespace halyard
