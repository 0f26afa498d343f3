#pragma once

#include "ps/client/parameter_client.h"

namespace halyard {

// One slot's use of the tables, by a program that asks for rows whenever it needs some.
class SlotRows {
 public:
  // Both outlive it.
  SlotRows(ParameterClient& client, const Layout& layout);

  void Begin(int buffer);

  absl::Status Lookup(int table, std::span<const int64_t> ids, float* rows);

  // One row for each id. Both stay as they are until Stage.
  void AddGradients(int table, std::span<const int64_t> ids, const float* gradients) {
    added_[table].push_back({ids, gradients});
  }

  // Sums those for each id, times `share`.
  absl::Status Stage(float share);

 private:
  struct Added {
    std::span<const int64_t> ids;
    const float* gradients = nullptr;
  };

  int WidthOf(int table) const { return client_.sharding().tables(table).width(); }
  // Fills `batch_` with the ids of these, by table.
  absl::Status List(const std::vector<std::vector<Added>>& parts);

  ParameterClient& client_;
  const Layout& layout_;
  int buffer_ = 0;
  std::vector<std::vector<Added>> added_;
  RowBatch batch_;
  // What `batch_` was last listed from, by table; and whether the shards have its keys for this slot.
  std::vector<std::vector<int64_t>> listed_;
  bool looked_up_ = false;
  std::vector<Key> keys_;
};

}  // namespace halyard
