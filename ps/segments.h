// What lies in the two kinds of shared segment. Each is written by its owner alone, so no lock lives there and a
// killed process cannot leave another's memory half changed.
#pragma once

#include <cstdint>

#include "base/counter.h"
#include "base/portable.h"
#include "proto/shard.pb.h"
#include "tensor/layout.h"

namespace halyard {

// What Admit returns when the lease has no batch left.
inline constexpr int64_t kNoBatch = -1;

// A replica's latest request to one shard.
struct alignas(64) Request {
  enum class Kind : int32_t { kMark, kAdmit };
  Counter posted;
  Kind kind;
  int32_t buffers;
  int64_t step;
};

// A shard's latest answer to one replica, in async mode.
struct alignas(64) Answer {
  Counter answered;
  int64_t batch;
};

inline Range RangeOf(const proto::Sharding::Shard& shard) { return {shard.begin(), shard.end()}; }

// How many slots a replica holds. It has a gradient buffer for each.
inline int BuffersOf(const proto::Sharding& sharding, int replica) {
  return DivideUp(sharding.slots() - replica, sharding.replicas());
}

// A replica's segment: a Request for each shard, and then its flat gradient buffers. Positions are in bytes.
class ReplicaSegmentMap {
 public:
  ReplicaSegmentMap(const proto::Sharding& sharding, int replica)
      : requests_bytes_(RoundUp<int64_t>(sharding.shards_size() * sizeof(Request), kPageBytes)),
        buffer_bytes_(RoundUp(Range{0, sharding.shards().rbegin()->end()}.bytes(), kPageBytes)),
        buffers_(BuffersOf(sharding, replica)) {}

  static int64_t request(int shard) { return shard * sizeof(Request); }
  int64_t buffer(int index) const { return requests_bytes_ + index * buffer_bytes_; }
  int64_t size() const { return buffer(buffers_); }

 private:
  int64_t requests_bytes_;
  int64_t buffer_bytes_;
  int buffers_;
};

// A shard's segment: its variables, a Counter of its updates, and an Answer for each replica.
class ShardSegmentMap {
 public:
  ShardSegmentMap(const proto::Sharding& sharding, int shard)
      : values_bytes_(RoundUp(RangeOf(sharding.shards(shard)).bytes(), kPageBytes)), replicas_(sharding.replicas()) {}

  int64_t updates() const { return values_bytes_; }
  int64_t answer(int replica) const { return values_bytes_ + (1 + replica) * sizeof(Answer); }
  int64_t size() const { return answer(replicas_); }

 private:
  int64_t values_bytes_;
  int replicas_;
};

}  // namespace halyard
