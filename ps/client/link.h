#pragma once

#include <atomic>
#include <memory>

#include "ps/float_copies.h"
#include "ps/segments.h"
#include "rpc/credential.h"

namespace halyard {

// A replica's way to one shard: the interface of all transports. The calls that return nothing may only start their
// work, so that shards work side by side if they are called in order; Wait finishes it and reports any failure.
class Link {
 public:
  virtual ~Link() = default;

  // Hands over a finished part of a gradient buffer, which stays as it is until the step is applied.
  virtual void Stage(int buffer, Range part) = 0;
  // The same for some bytes of the parcel beside it. A shard that shares the replica's memory has them already.
  virtual void StageParcel(int /*buffer*/, Range /*bytes*/) {}
  // After the next Wait, the shard has all that was staged, and the replica's notes.
  virtual void Confirm() {}

  // After the next Wait, found() has what Shard::Lookup returned, which is so many floats.
  virtual void Lookup(int buffer, bool with_keys_ahead, int64_t floats) = 0;
  struct Found {
    const float* rows;
    bool wants_keys_ahead;
  };
  virtual Found found() const = 0;

  // After the next Wait, `squares` holds what Shard::Measure returned.
  virtual void Measure(std::span<double> squares) = 0;

  // Async: after the next Wait, the update is applied.
  virtual void Mark() = 0;

  // After the next Wait, the replica's variables hold the shard's, with at least `step` updates. Those before
  // `narrow_end` are rounded to bfloat16.
  virtual void Pull(int64_t step, int64_t narrow_end) = 0;

  virtual absl::Status Wait() = 0;

  // See Shard::Admit.
  virtual absl::StatusOr<int64_t> Admit(int64_t end) = 0;

  // Ends a wait in progress, after LinkEnd::cancelled is set. Any thread may call it.
  virtual void Interrupt() = 0;
};

// The replica's end of a link. All that it refers to outlives the link.
struct LinkEnd {
  const proto::Sharding& sharding;
  int shard;
  int replica;
  std::shared_ptr<const Segment> gradients;
  Mapping& variables;
  const std::atomic<bool>& cancelled;

  Range range() const { return RangeOf(sharding.shards(shard)); }
  Stores pull_stores() const { return StoresFor(variables.bytes()); }
  float* buffer(int index) const {
    return gradients->memory().data<float>(ReplicaSegmentMap(sharding, replica).buffer(index));
  }
  const Notes& notes() const { return *gradients->memory().data<Notes>(ReplicaSegmentMap(sharding, replica).notes()); }
  proto::Join JoinRequest() const;
};

// kNotFound if the shard is on another host.
absl::StatusOr<std::unique_ptr<Link>> LinkBySharedMemory(const LinkEnd& end);

absl::StatusOr<std::unique_ptr<Link>> LinkByGrpc(const LinkEnd& end, const Credential& credential);

// Whether a link by gRPC to that host could be made now.
absl::Status Probe(const proto::Endpoint& host, const Credential& credential);

inline proto::Join LinkEnd::JoinRequest() const {
  proto::Join join;
  join.set_topology(sharding.topology());
  join.set_shard(shard);
  join.set_replica(replica);
  join.set_generation(sharding.generation());
  return join;
}

}  // namespace halyard
