#pragma once

#include "data/schedule.h"
#include "proto/control.pb.h"
#include "ps/client/parameter_client.h"
#include "tensor/score.h"

namespace halyard {

// Takes one replica through the slots that a lease gives it, and pulls and commits between them. A walk that is given
// up marks nothing, so no shard applies the step at hand.
class LeaseWalk {
 public:
  // The client outlives it.
  LeaseWalk(ParameterClient& client, const DataSchedule& schedule, proto::Command::Train lease)
      : client_(client),
        schedule_(schedule),
        lease_(std::move(lease)),
        step_(lease_.begin()),
        score_(client.sharding().sums()) {}

  // To the next slot that has examples, once the last one's gradients are written. False when the whole lease is
  // applied. A sync replica that has committed calls `while_updating` before it waits.
  absl::StatusOr<bool> Next(absl::FunctionRef<void(int64_t next_step)> while_updating = [](int64_t) {});

  int64_t step() const { return step_; }
  int buffer() const { return buffer_; }
  int slot() const { return sharding().async() ? 0 : client_.replica() + buffer_ * sharding().replicas(); }
  // Its places in the epoch.
  Stretch part() const { return schedule_.BatchAt(step_).Part(slot(), sharding().async() ? 1 : sharding().slots()); }
  // Of the step's slots so far. It goes to the shards with the gradients, so that none is lost with a replica.
  Score& score() { return score_; }

 private:
  const proto::Sharding& sharding() const { return client_.sharding(); }
  absl::StatusOr<bool> BeginStep();

  ParameterClient& client_;
  const DataSchedule schedule_;
  const proto::Command::Train lease_;
  int64_t step_;
  // -1 between steps.
  int buffer_ = -1;
  Score score_;
};

}  // namespace halyard
