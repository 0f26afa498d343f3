#pragma once

#include <optional>
#include <vector>

#include "proto/shard.pb.h"

namespace halyard {

// Finds a replica that stays slow: one that takes twice the usual time for a slot, in each of several seconds in a
// row. The usual time is the other replicas' or, for a lone one, the best seen so far.
class PaceWatch {
 public:
  struct Straggler {
    int replica = 0;
    double times_slower = 0;
    // Training would be faster with its work dealt out to the others.
    bool dispensable = false;
  };

  explicit PaceWatch(int max_staleness) : max_staleness_(max_staleness) {}

  // Call it after each lease. A new generation starts the count again.
  void Note(const proto::Sharding& sharding, const proto::Tally& tally, double lease_seconds);

  std::optional<Straggler> straggler() const;

 private:
  std::optional<Straggler> Judge(const proto::Sharding& sharding);

  const int max_staleness_;
  int generation_ = -1;
  double best_slot_seconds_ = 0;
  // Of the window in progress: its length, and each replica's time and marks.
  double window_seconds_ = 0;
  std::vector<proto::Tally::Pace> paces_;
  std::optional<Straggler> suspect_;
  int slow_windows_ = 0;
};

}  // namespace halyard
