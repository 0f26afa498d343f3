#include "worker/lease_walk.h"

#include "base/phases.h"

namespace halyard {

absl::StatusOr<bool> LeaseWalk::BeginStep() {
  EnterPhase(Phase::kPull);
  score_.Clear();
  if (!sharding().async()) {
    RETURN_IF_ERROR(client_.Pull(step_));
    return step_ < lease_.end();
  }
  ASSIGN_OR_RETURN(step_, client_.Admit(lease_.end()));
  if (step_ < 0) return false;
  RETURN_IF_ERROR(client_.Pull(lease_.begin()));
  return true;
}

absl::StatusOr<bool> LeaseWalk::Next(absl::FunctionRef<void(int64_t)> while_updating) {
  while (true) {
    if (buffer_ < 0) {
      ASSIGN_OR_RETURN(const bool more, BeginStep());
      if (!more) return false;
      std::ranges::fill(client_.rules(), UpdateRule());
    }
    if (++buffer_ < client_.buffers() && part().count > 0) {
      EnterPhase(Phase::kInput);
      return true;
    }
    EnterPhase(Phase::kPush);
    if (step_ < lease_.count_from()) score_.Clear();
    RETURN_IF_ERROR(client_.Commit(step_, std::exchange(buffer_, -1), score_.sums));
    if (!sharding().async()) while_updating(++step_);
  }
}

}  // namespace halyard
