#pragma once

#include <future>
#include <optional>

#include "base/clock.h"
#include "chief/shard_set.h"
#include "proto/job.pb.h"
#include "storage/checkpoint_store.h"

namespace halyard {

// Decides when one topology's checkpoints are taken, and writes them behind training: training waits only while the
// shards copy their state aside. Call it between leases, with a manifest of that moment. A write that failed in the
// background fails a later call.
class Checkpointer {
 public:
  // Without `snapshots`, for want of memory, training waits for each write. The pinned step's checkpoint is never
  // deleted.
  Checkpointer(const proto::CheckpointPolicy& policy, const CheckpointStore& store, const ShardSet& shards,
               bool snapshots, int64_t saved_step, int64_t pinned_step, int64_t bytes);

  // Whether the policy leaves the choice of moments to Halyard.
  bool spaces_freely() const { return !policy_.has_every_steps() && !policy_.has_every_seconds(); }

  absl::StatusOr<bool> IsDue(int64_t step);
  absl::Status Begin(const proto::Manifest& manifest);

  // Keeps this moment as the best so far. It is written before any later checkpoint, unless a better one replaces it
  // first; so a run that improves all the time does not write all the time.
  absl::Status HoldBest(const proto::Manifest& manifest);

  // Returns once this moment, and all before it, are on disk.
  absl::Status SaveNow(const proto::Manifest& manifest);

  // Waits for a write in the background.
  absl::Status Drain();

 private:
  // A manifest, and the checkpoint that its tables' rows are changes to, or 0 for none.
  struct Moment {
    proto::Manifest manifest;
    int64_t parent_step = 0;

    int64_t step() const { return manifest.progress().step(); }
  };

  absl::StatusOr<Moment> FreezeTables(const proto::Manifest& manifest) const;
  absl::Status Write(const Moment& moment, bool from_snapshot);
  void WriteHeldBehind();
  absl::Status Hold(const proto::Manifest& manifest);

  const proto::CheckpointPolicy& policy_;
  const CheckpointStore& store_;
  const ShardSet& shards_;
  const bool snapshots_;
  const int64_t pinned_step_;
  // The newest that is on disk or on its way there.
  int64_t saved_step_;
  // What the shards' snapshot is of, until its write begins.
  std::optional<Moment> held_;
  Stopwatch since_begun_;
  // What the last snapshot and write took. The writer sets the second.
  double snapshot_seconds_ = 0;
  std::atomic<double> write_seconds_;
  // Last, since destroying it waits for the write.
  std::future<absl::Status> writing_;
};

}  // namespace halyard
