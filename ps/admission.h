#pragma once

#include <cstdint>
#include <map>
#include <set>

namespace halyard {

// Hands out the batches of an async run, each until it is finished once, and bounds their staleness. A batch is in
// flight from before its pull until every shard has applied it, so only batches in flight at the same time can make
// each other stale. Not thread-safe.
class Admission {
 public:
  Admission(int64_t first_batch, int64_t max_staleness) : fresh_(first_batch), max_staleness_(max_staleness) {}

  int64_t next() const { return returned_.empty() ? fresh_ : *returned_.begin(); }

  // True if no batch would then have overlapped with more than max_staleness others.
  bool HasRoom() const { return in_flight_.empty() || admitted_ - in_flight_.begin()->second <= max_staleness_; }

  int64_t Admit() {
    const int64_t batch = next();
    if (returned_.erase(batch) == 0) ++fresh_;
    in_flight_[batch] = admitted_++ - static_cast<int64_t>(in_flight_.size());
    return batch;
  }

  // Ignores a batch that is not in flight.
  void Finish(int64_t batch) { in_flight_.erase(batch); }

  // The batches in flight will not be finished, and are handed out again first.
  void TakeBack() {
    for (const auto& [batch, finished] : in_flight_) returned_.insert(batch);
    in_flight_.clear();
  }

 private:
  int64_t fresh_;
  int64_t max_staleness_;
  int64_t admitted_ = 0;
  std::set<int64_t> returned_;
  // How many had left the flight when each was admitted. The lowest batch is the oldest, and has the most overlaps.
  std::map<int64_t, int64_t> in_flight_;
};

}  // namespace halyard
