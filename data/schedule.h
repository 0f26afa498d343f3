// Which places of an epoch a step trains on. It follows from the job alone, so no process has to remember or hand out
// data.
#pragma once

#include <cstdint>

#include "base/portable.h"

namespace halyard {

// Some consecutive places in one epoch's order.
struct Stretch {
  int64_t epoch = 0;
  int64_t first = 0;
  int64_t count = 0;

  // One of `parts` even parts. Later ones are empty if there are too few examples.
  Stretch Part(int part, int parts) const;
};

class DataSchedule {
 public:
  DataSchedule(int64_t examples, int64_t batch_size, int64_t seed)
      : examples_(examples), batch_size_(batch_size < examples ? batch_size : examples), seed_(seed) {}

  // The last of them may be short.
  int64_t steps_per_epoch() const { return DivideUp(examples_, batch_size_); }

  // The most examples in one of a batch's `parts`.
  int LargestPart(int parts) const { return DivideUp<int64_t>(batch_size_, parts); }

  Stretch BatchAt(int64_t step) const;

  int64_t ExamplesBefore(int64_t step) const;

  // The fewest steps that cover so many epochs.
  int64_t StepsFor(double epochs) const;
  double EpochsAt(int64_t step) const { return static_cast<double>(step) / steps_per_epoch(); }

  uint64_t DropoutKey(int64_t epoch) const;

 private:
  int64_t examples_;
  int64_t batch_size_;
  int64_t seed_;
};

}  // namespace halyard
