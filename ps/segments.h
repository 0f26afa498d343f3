// What lies in the two kinds of shared segment. Each is written by its owner alone, so no lock lives there and a
// killed process cannot leave another's memory half changed.
#pragma once

#include <cstdint>

#include "base/counter.h"
#include "base/portable.h"
#include "optim/rules.h"
#include "proto/shard.pb.h"
#include "ps/tables/gradient_sum.h"
#include "ps/tables/parcel.h"
#include "tensor/layout.h"

namespace halyard {

// What Admit returns when the lease has no batch left.
inline constexpr int64_t kNoBatch = -1;

// A replica's latest request to one shard.
struct alignas(64) Request {
  enum class Kind : int32_t { kMark, kAdmit, kMeasure, kLookup };
  Counter posted;
  Kind kind;
  // For kAdmit.
  int64_t end;
  // For kLookup.
  int32_t buffer;
  int32_t with_keys_ahead;
};

// A shard's latest answer to one replica. A sync mark gets none.
struct alignas(64) Answer {
  Counter answered;
  int64_t batch;
  bool wants_keys_ahead;
  // Unless it is empty, why the request failed.
  char failure[432];
};

// What a replica stages beside its gradients, so that a shard can apply them without hearing from it again. The sums
// of its score follow, then the clipping scales, and then any rules.
struct Notes {
  // In async mode, the batch.
  int64_t step;
  // How many of its slots have examples.
  int64_t buffers;

  double* numbers() { return reinterpret_cast<double*>(this + 1); }
  const double* numbers() const { return reinterpret_cast<const double*>(this + 1); }
  UpdateRule* rules(const proto::Sharding& s) {
    return reinterpret_cast<UpdateRule*>(numbers() + s.sums() + s.scales());
  }
};

inline int64_t NotesBytes(const proto::Sharding& sharding) {
  return sizeof(Notes) + (int64_t{sharding.sums()} + sharding.scales()) * sizeof(double) +
         sharding.rules() * sizeof(UpdateRule);
}

inline Range RangeOf(const proto::Sharding::Shard& shard) { return {shard.begin(), shard.end()}; }

// How many slots a replica holds. It has a gradient buffer for each.
inline int BuffersOf(const proto::Sharding& sharding, int replica) {
  return sharding.async() ? 1 : DivideUp(sharding.slots() - replica, sharding.replicas());
}

// The length of a replica's flat buffers.
inline int64_t FlatFloats(const proto::Sharding& sharding) {
  const int64_t end = sharding.shards().rbegin()->end();
  return sharding.spare_floats() == 0 ? end : RoundUp(end, kBlockFloats) + sharding.spare_floats();
}

// A replica's segment: a Request for each shard, its Notes, its flat gradient buffers, and for each shard a parcel
// beside each buffer. Positions are in bytes.
class ReplicaSegmentMap {
 public:
  ReplicaSegmentMap(const proto::Sharding& sharding, int replica)
      : notes_(request(sharding.shards_size())),
        first_buffer_(RoundUp(notes_ + NotesBytes(sharding), kPageBytes)),
        buffer_bytes_(RoundUp(Range{0, FlatFloats(sharding)}.bytes(), kPageBytes)),
        buffers_(BuffersOf(sharding, replica)),
        shards_(sharding.shards_size()),
        parcel_bytes_(ParcelMap(sharding).size()) {}

  static int64_t request(int shard) { return shard * sizeof(Request); }
  int64_t notes() const { return notes_; }
  int64_t buffer(int index) const { return first_buffer_ + index * buffer_bytes_; }
  int64_t flat_end() const { return buffer(buffers_); }
  int64_t parcel(int shard, int index) const {
    return flat_end() + (int64_t{shard} * buffers_ + index) * parcel_bytes_;
  }
  int64_t parcel_bytes() const { return parcel_bytes_; }
  int64_t size() const { return parcel(shards_, 0); }

 private:
  int64_t notes_;
  int64_t first_buffer_;
  int64_t buffer_bytes_;
  int buffers_;
  int shards_;
  int64_t parcel_bytes_;
};

// A shard's segment: its variables; a Counter of its updates; an Answer for each replica that it may ever have; the
// squares that it last measured, one for each of its pieces and then each table's bins; and the rows that each replica
// last asked for.
class ShardSegmentMap {
 public:
  ShardSegmentMap(const proto::Sharding& sharding, int shard)
      : values_bytes_(RoundUp(RangeOf(sharding.shards(shard)).bytes(), kPageBytes)),
        most_replicas_(sharding.slots()),
        most_squares_(values_bytes_ / kPageBytes + sharding.scales() + int64_t{sharding.tables_size()} * kSquareBins),
        rows_bytes_(ParcelMap(sharding).rows_bytes()) {}

  int64_t updates() const { return values_bytes_; }
  int64_t answer(int replica) const { return values_bytes_ + (1 + replica) * sizeof(Answer); }
  int64_t squares() const { return answer(most_replicas_); }
  int64_t rows(int replica) const {
    return RoundUp<int64_t>(squares() + most_squares_ * sizeof(double), 64) + replica * rows_bytes_;
  }
  int64_t size() const { return rows(most_replicas_); }

 private:
  int64_t values_bytes_;
  int most_replicas_;
  int64_t most_squares_;
  int64_t rows_bytes_;
};

}  // namespace halyard
