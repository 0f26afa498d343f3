#include "python/client/slot_rows.h"

#include "base/phases.h"
#include "base/text.h"
#include "tensor/short_row.h"

namespace halyard {

SlotRows::SlotRows(ParameterClient& client, const Layout& layout)
    : client_(client),
      layout_(layout),
      added_(layout.tables().size()),
      batch_(client.sharding().shards_size(), added_.size()),
      listed_(added_.size()) {}

void SlotRows::Begin(int buffer) {
  buffer_ = buffer;
  looked_up_ = false;
  for (std::vector<Added>& parts : added_) parts.clear();
}

absl::Status SlotRows::List(const std::vector<std::vector<Added>>& parts) {
  std::vector<std::vector<int64_t>> ids(parts.size());
  for (size_t table = 0; table < parts.size(); ++table) {
    for (const Added& part : parts[table]) ids[table].append_range(part.ids);
  }
  if (looked_up_ && ids == listed_) return absl::OkStatus();
  looked_up_ = false;
  listed_ = std::move(ids);
  for (size_t table = 0; table < parts.size(); ++table) {
    keys_.resize(listed_[table].size());
    std::ranges::transform(listed_[table], keys_.begin(), [](int64_t id) { return Key::OfSigned(0, id); });
    batch_.Set(table, WidthOf(table), keys_);
    for (int shard = 0; shard < client_.sharding().shards_size(); ++shard) {
      const int64_t most = client_.sharding().tables(table).most_keys();
      if (batch_.count(shard, table) <= most) continue;
      return BadInput(layout_.table(table).name(), " got more than ", Grouped(most),
                      " distinct ids in one slot; raise its max_ids");
    }
  }
  return absl::OkStatus();
}

absl::Status SlotRows::Lookup(int table, std::span<const int64_t> ids, float* rows) {
  std::vector<std::vector<Added>> only(added_.size());
  only[table].push_back({ids});
  RETURN_IF_ERROR(List(only));
  EnterPhase(Phase::kPull);
  ASSIGN_OR_RETURN(const std::span<const float* const> found, client_.Lookup(buffer_, batch_, nullptr));
  EnterPhase(Phase::kCompute);
  looked_up_ = true;
  const int width = WidthOf(table);
  for (const RowBatch::Place place : batch_.places(table)) {
    CopyShortRow(found[place.shard] + place.first_float, width, std::exchange(rows, rows + width));
  }
  return absl::OkStatus();
}

absl::Status SlotRows::Stage(float share) {
  if (added_.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(List(added_));
  client_.StageRows(buffer_, batch_, looked_up_, [&](std::span<float* const> sums) {
    for (size_t table = 0; table < added_.size(); ++table) {
      const int width = WidthOf(table);
      const RowBatch::Place* place = batch_.places(table).data();
      for (const Added& part : added_[table]) {
        for (size_t i = 0; i < part.ids.size(); ++i, ++place) {
          AddScaledRow(part.gradients + i * width, share, width, sums[place->shard] + place->first_float);
        }
      }
    }
  });
  return absl::OkStatus();
}

}  // namespace halyard
