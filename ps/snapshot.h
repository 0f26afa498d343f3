#pragma once

#include <mutex>

#include "ps/shard_state.h"

namespace halyard {

// A copy of a shard's state from one moment, which is read while the shard trains on. It keeps its memory from one
// moment to the next, since faulting it in again would take longer than the copy. Thread-safe.
class Snapshot {
 public:
  absl::Status Take(ShardState& shard);
  absl::Status Read(int plane, Range part, void* values);

 private:
  std::mutex mutex_;
  Range range_;
  int planes_ = 0;
  Mapping memory_;
};

}  // namespace halyard
