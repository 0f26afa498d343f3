#pragma once

#include "tensor/layout.h"

namespace halyard {

// A shard's planes, as a checkpoint sees them: between updates, a part is copied out or in.
class ShardState {
 public:
  virtual ~ShardState() = default;
  virtual Range range() const = 0;
  virtual int planes() const = 0;
  virtual absl::Status Read(int plane, Range part, void* values) = 0;
  virtual absl::Status Write(int plane, Range part, const void* values) = 0;

  absl::Status CheckHolds(int plane, Range part) const {
    if (plane >= 0 && plane < planes() && range().Contains(part)) return absl::OkStatus();
    return Failure("this shard does not hold that state");
  }
};

}  // namespace halyard
