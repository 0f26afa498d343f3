#pragma once

#include "base/clock.h"
#include "chief/shard_set.h"
#include "chief/tensorboard/event_file.h"

namespace halyard {

// Histograms of a run's variables, taken from its shards between leases.
class Histograms {
 public:
  // For a run that goes on from `step`.
  Histograms(const Layout& layout, int64_t step);

  // They are spaced to take a hundredth of the run's time at most, and ever wider so that a long run's stay few.
  bool IsDue(double run_seconds) const;

  // Whether one more is worth its time at the end of a trial that has run for so long.
  bool IsSlightBeside(double run_seconds) const { return 20 * seconds_ <= run_seconds; }

  // Does nothing if it has written this step's.
  absl::Status Write(const ShardSet& shards, int64_t step, EventFile& events);

 private:
  const Layout& layout_;
  int64_t written_step_;
  Stopwatch since_written_;
  // What the last took, or a guess.
  double seconds_ = 0;
};

}  // namespace halyard
