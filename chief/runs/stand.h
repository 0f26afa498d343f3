#pragma once

#include "absl/functional/function_ref.h"
#include "chief/topology.h"
#include "storage/checkpoint_store.h"

namespace halyard {

// A run's hold on the cluster: one topology after another, for as long as their shards are lost.
class Stand {
 public:
  // All of it outlives the stand, and the model may be built later.
  struct Terms {
    const ChiefContext& context;
    const proto::Job& job;
    const Model& model;
    const CheckpointStore& checkpoints;
    std::string prefix;
    // As in Topology::Plan.
    std::function<absl::Status()> check;
  };

  explicit Stand(Terms terms);

  // Runs `attempt`, which begins with StandUp, again after each loss of its shards. Start, resume, promotion and such a
  // loss are all the same: a new topology from a checkpoint.
  absl::Status WithRecovery(absl::FunctionRef<absl::Status()> attempt);

  // From `start`, or from the job's initial variables if that is null.
  absl::Status StandUp(const Checkpoint* start, bool tests);

  // Only within an attempt.
  Topology& topology() const { return *topology_; }

  // All of the validation set or, if it stood up with `tests`, the test set. That is done in parts that take about as
  // long as a lease of so many steps, so that a large set cannot be taken for a hang.
  absl::StatusOr<Score> ScoreHeldOut(bool tests, int64_t lease_steps) const;

  // The same as val_ or test_ metrics, in attempts of its own.
  absl::StatusOr<Json> ScoreCheckpoint(const Checkpoint& checkpoint, bool tests, int64_t lease_steps);

  Recoveries& recoveries() { return recoveries_; }
  const Recoveries& recoveries() const { return recoveries_; }
  // For hosts to be free, over all attempts.
  double waiting_seconds() const { return waiting_seconds_; }
  // These three are of the last topology.
  double seconds_to_stand_up() const { return seconds_to_stand_up_; }
  const std::string& device() const { return device_; }
  bool resident() const { return resident_; }

 private:
  const Terms terms_;
  Recoveries recoveries_;
  std::unique_ptr<Topology> topology_;
  double waiting_seconds_ = 0;
  double seconds_to_stand_up_ = 0;
  std::string device_;
  bool resident_ = false;
};

}  // namespace halyard
