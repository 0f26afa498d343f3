#pragma once

#include <cstdint>
#include <map>

namespace halyard {

// Hands out the batches of an async run, in order, and bounds their staleness. A batch is in flight from before its
// pull until every shard has applied it, so only batches in flight at the same time can make each other stale.
// Not thread-safe.
class Admission {
 public:
  Admission(int64_t first_batch, int64_t max_staleness)
      : next_(first_batch), finished_(first_batch), max_staleness_(max_staleness) {}

  int64_t next() const { return next_; }

  // True if no batch would then have overlapped with more than max_staleness others.
  bool HasRoom() const { return in_flight_.empty() || next_ - in_flight_.begin()->second <= max_staleness_; }

  int64_t Admit() {
    in_flight_[next_] = finished_;
    return next_++;
  }

  // Ignores a batch that is not in flight.
  void Finish(int64_t batch) { finished_ += in_flight_.erase(batch); }

 private:
  int64_t next_;
  int64_t finished_;
  int64_t max_staleness_;
  // How many had finished when each was admitted. The oldest has the fewest, and so the most overlaps.
  std::map<int64_t, int64_t> in_flight_;
};

}  // namespace halyard
