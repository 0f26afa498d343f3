#include "ps/snapshot.h"

#include <cstring>

namespace halyard {

absl::Status Snapshot::Take(ShardState& shard) {
  const std::lock_guard lock(mutex_);
  planes_ = 0;
  range_ = shard.range();
  if (const int64_t bytes = shard.planes() * range_.bytes(); memory_.bytes() < bytes) {
    ASSIGN_OR_RETURN(memory_, Mapping::Allocate(bytes));
  }
  for (int plane = 0; plane < shard.planes(); ++plane) {
    RETURN_IF_ERROR(shard.Read(plane, range_, memory_.data(plane * range_.bytes())));
  }
  planes_ = shard.planes();
  return absl::OkStatus();
}

absl::Status Snapshot::Read(int plane, Range part, void* values) {
  const std::lock_guard lock(mutex_);
  if (plane < 0 || plane >= planes_ || !range_.Contains(part)) return Failure("the snapshot does not hold that state");
  std::memcpy(values, memory_.data<float>(plane * range_.bytes()) + (part.begin - range_.begin), part.bytes());
  return absl::OkStatus();
}

}  // namespace halyard
