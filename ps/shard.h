#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "base/clock.h"
#include "base/thread_team.h"
#include "base/trace.h"
#include "optim/update.h"
#include "optim/update_plan.h"
#include "ps/admission.h"
#include "ps/segments.h"
#include "ps/shard_state.h"
#include "ps/tables/table_shard.h"
#include "tensor/score.h"

namespace halyard {

// A run of blocks of the variables and a share of the rows of every table, with their optimizer state. It knows nothing
// of models or transports.
//
// A step is staged and then committed. Each replica leaves its gradients and notes in its own staging memory, and marks
// them once every shard has them. In sync mode the last mark of a step sums all slots in order and updates in place; in
// async mode each mark is an update. So when a replica is lost, either no shard has applied the update in flight, or
// all of them can. Any thread may call; a replica's own calls must not overlap.
class Shard : public ShardState {
 public:
  // One replica's place, for one generation. All calls with it fail once that has ended.
  class Seat {
   public:
    int replica() const { return replica_; }
    int buffers() const { return buffers_; }
    const std::atomic<bool>& fenced() const { return fenced_; }
    const Request& request(int shard) const { return *staging_.data<Request>(ReplicaSegmentMap::request(shard)); }
    // Writable only if the replica joined without a segment.
    Notes& notes() const { return *staging_.data<Notes>(map_.notes()); }
    float* gradients(int buffer) const { return staging_.data<float>(map_.buffer(buffer)); }
    std::span<std::byte> parcel(int buffer) const {
      return {parcels_.data(buffer * map_.parcel_bytes()), static_cast<size_t>(map_.parcel_bytes())};
    }

    Seat(const proto::Sharding& sharding, int replica, Mapping staging, Mapping parcels)
        : replica_(replica),
          buffers_(BuffersOf(sharding, replica)),
          map_(sharding, replica),
          staging_(std::move(staging)),
          parcels_(std::move(parcels)) {}

   private:
    friend class Shard;

    const int replica_;
    const int buffers_;
    const ReplicaSegmentMap map_;
    const Mapping staging_;
    const Mapping parcels_;
    std::atomic<bool> fenced_ = false;
    // Sync: it has marked, or asked to measure, the step in flight.
    bool arrived_ = false;
    bool marked_ = false;
    // Async.
    int64_t updates_ = 0;
    int64_t admitted_batch_ = kNoBatch;
    int64_t applied_batch_ = kNoBatch;
    Stopwatch since_admitted_;
    proto::Tally::Pace pace_;
  };

  static absl::StatusOr<std::shared_ptr<Shard>> Create(const proto::ShardSpec& spec);

  Shard(const proto::ShardSpec& spec, Segment segment, Mapping state);

  // As in its first generation.
  const proto::Sharding& sharding() const { return spec_.sharding(); }
  int index() const { return spec_.index(); }
  Range range() const override { return RangeOf(sharding().shards(index())); }
  int planes() const override { return std::ranges::find(planes_, nullptr) - planes_.begin(); }
  // Laid out as ShardSegmentMap says.
  const Segment& segment() const { return segment_; }
  Answer& answer(int replica) const;

  // Stages a replica's gradients in its own segment, or in new memory of the shard's for a transport to fill. A replica
  // joins once in a generation.
  absl::StatusOr<std::shared_ptr<Seat>> Join(const proto::Join& join, const Descriptor* segment);

  // The rows of the keys in one of the replica's parcels, which last until its next lookup. Those keys stay where they
  // are, for the gradients to come. It also sets the replica's Answer::wants_keys_ahead.
  absl::StatusOr<std::span<const float>> Lookup(Seat& seat, int buffer, bool with_keys_ahead);

  absl::Status Mark(Seat& seat);

  // Sync, for clipping by norm: waits for all other replicas' marks, and returns the sum of squares of each of this
  // shard's pieces of the step's gradient, and then its tables' bins. Replica 0 asks, and its notes then hold the
  // scales.
  absl::StatusOr<std::span<const double>> Measure(Seat& seat);

  absl::Status WaitForStep(const Seat& seat, int64_t step) const;

  // Async: ends the replica's last batch, and waits for room for another before `end`. Only shard 0 is asked.
  absl::StatusOr<int64_t> Admit(Seat& seat, int64_t end);

  absl::Status Read(int plane, Range part, void* values) override;
  absl::Status Write(int plane, Range part, const void* values) override;

  // As TableShard has them.
  absl::Status WriteRows(absl::string_view packed);
  absl::StatusOr<proto::TableUse> FreezeRows(int64_t since);
  absl::StatusOr<std::string> NextFrozenRows() { return tables_.NextFrozen(); }

  proto::Tally TakeTally();

  // Ends the generation and all of its waits. Nothing more is applied until Resume.
  proto::Applied Fence();
  // The same, unless the seat's generation is over already.
  void Leave(const Seat& seat);

  // Catches up with `applied`, the most that any shard's Fence returned, and drops what else is in flight.
  absl::Status Resume(const proto::Applied& applied, int generation, int replicas);

 private:
  Counter& updates() const;
  void EndGeneration();
  absl::Status Arrive(Seat& seat);
  void ClearGathered();
  absl::Status Gather(const Seat& seat, int buffer);
  absl::Status GatherStep();
  absl::Status ApplyStep();
  absl::Status ApplyBatch(Seat& seat);
  void ApplyGathered(const Notes& with_scales);
  // Calls `body` with the index of each piece in the plan.
  void ForEachPiece(absl::FunctionRef<void(int64_t)> body);

  const proto::ShardSpec spec_;
  const UpdatePlan plan_;
  const Range own_pieces_;
  const Segment segment_;
  const Mapping state_;
  Planes planes_ = {};
  BusyTime busy_;

  // Guards all below, the seats' private parts and the planes' content.
  std::mutex mutex_;
  proto::Sharding current_;
  bool fenced_ = false;
  std::vector<std::shared_ptr<Seat>> seats_;
  int64_t step_;
  int64_t first_step_;
  int arrivals_ = 0;
  int marks_ = 0;
  std::condition_variable marked_;
  Stopwatch since_first_arrival_;
  double waiting_seconds_ = 0;
  Score score_;
  // The slots of the update at hand, in order.
  std::vector<const float*> slot_gradients_;
  std::vector<RowGradients> slot_rows_;
  // If replicas give them: for each variable, that of the first slot with a gradient for it.
  std::vector<UpdateRule> given_rules_;
  ThreadTeam team_;
  TableShard tables_;

  // Apart, so that a replica is admitted while another's update runs. It is taken after `mutex_`, and also guards the
  // seats' admitted batches.
  std::mutex admission_mutex_;
  std::condition_variable room_;
  Admission admission_;
};

}  // namespace halyard
