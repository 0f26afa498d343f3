#pragma once

#include "absl/container/flat_hash_map.h"
#include "optim/initializer.h"
#include "ps/client/row_batch.h"
#include "storage/checkpoint.h"

namespace halyard {

// Reads a checkpoint's tables as a shard would serve them, in bounded memory and with no load beforehand.
class SavedRows {
 public:
  // `seed` is the job's, for the ids that have no row.
  SavedRows(Checkpoint checkpoint, int64_t seed);

  // The rows of a batch for one shard. They last until the next call.
  absl::StatusOr<const float*> Read(const RowBatch& batch);

 private:
  absl::StatusOr<size_t> Remember(int table, const Key& key);

  Checkpoint checkpoint_;
  std::vector<RowInitializer> initializers_;
  // By table, where recent rows lie among `remembered_`.
  std::vector<absl::flat_hash_map<Key, size_t>> recent_;
  std::vector<float> remembered_;
  int64_t remembered_bytes_ = 0;
  std::vector<float> rows_;
};

}  // namespace halyard
