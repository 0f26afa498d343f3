#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "base/thread_team.h"
#include "optim/update.h"
#include "ps/admission.h"
#include "ps/segments.h"

namespace halyard {

// A shard's planes, as a checkpoint sees them: between updates, a part is copied out or in.
class ShardState {
 public:
  virtual ~ShardState() = default;
  virtual absl::Status Read(int plane, Range part, void* values) = 0;
  virtual absl::Status Write(int plane, Range part, const void* values) = 0;
};

// A run of blocks of the variables, with their optimizer state. It knows nothing of models or transports.
//
// A step is staged and then committed. Each replica leaves its gradients in its own staging memory, and marks them
// once every shard has them. In sync mode the last mark of a step sums all slots in order and updates in place; in
// async mode each mark is an update. Any thread may call; a replica's own calls must not overlap.
class Shard : public ShardState {
 public:
  static absl::StatusOr<std::shared_ptr<Shard>> Create(const proto::ShardSpec& spec);

  Shard(const proto::ShardSpec& spec, Segment segment, Mapping state);

  const proto::Sharding& sharding() const { return spec_.sharding(); }
  int index() const { return spec_.index(); }
  Range range() const { return RangeOf(sharding().shards(index())); }
  // Laid out as ShardSegmentMap says.
  const Segment& segment() const { return segment_; }
  const std::atomic<bool>& closed() const { return closed_; }

  // Stages a replica's gradients in its own segment, or in new memory of the shard's for a transport to fill. Either
  // is laid out as ReplicaSegmentMap says, and lasts as long as the shard. A replica joins once.
  absl::StatusOr<const Mapping*> Join(int replica, const Descriptor* segment);

  // `buffers` says how many of the replica's slots have examples. An async mark's step is not checked.
  absl::Status Mark(int replica, int64_t step, int buffers);

  absl::Status WaitForStep(int64_t step) const;

  // Async: ends the replica's last batch, and waits for room for another before `end`. Only shard 0 is asked.
  absl::StatusOr<int64_t> Admit(int replica, int64_t end);

  absl::Status Read(int plane, Range part, void* values) override;
  absl::Status Write(int plane, Range part, const void* values) override;

  // Ends all waits, now and later.
  void Close();

 private:
  struct Replica {
    bool joined = false;
    Mapping staging;
    int64_t marked_step = -1;
    int64_t batch = kNoBatch;
  };

  Counter& updates() const;
  const float* Staged(int replica, int buffer) const;
  absl::StatusOr<float*> Locate(int plane, Range part) const;
  void ApplyUpdate(std::span<const float* const> gradients);

  const proto::ShardSpec spec_;
  const Segment segment_;
  const Mapping state_;
  Planes planes_ = {};
  // Where the statistics begin, counted from this shard's start.
  const int64_t trained_size_;
  std::atomic<bool> closed_ = false;

  // Guards all below, and the planes' content.
  std::mutex mutex_;
  std::vector<Replica> replicas_;
  int64_t step_;
  int marks_ = 0;
  std::vector<const float*> slot_gradients_;
  ThreadTeam team_;

  // Apart, so that a replica is admitted while another's update runs.
  std::mutex admission_mutex_;
  std::condition_variable room_;
  Admission admission_;
};

}  // namespace halyard
