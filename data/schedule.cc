#include "data/schedule.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"

namespace halyard {

Stretch Stretch::Part(int part, int parts) const {
  const int64_t longer = count % parts;
  return {epoch, first + count / parts * part + std::min<int64_t>(part, longer), count / parts + (part < longer)};
}

Stretch DataSchedule::BatchAt(int64_t step) const {
  const int64_t first = step % steps_per_epoch() * batch_size_;
  return {step / steps_per_epoch(), first, std::min(batch_size_, examples_ - first)};
}

int64_t DataSchedule::ExamplesBefore(int64_t step) const {
  const Stretch batch = BatchAt(step);
  return batch.epoch * examples_ + batch.first;
}

int64_t DataSchedule::StepsFor(double epochs) const {
  // 0.07 epochs of 100 steps is 7 steps, although the product of the two doubles is a little more.
  return std::max(1.0, std::ceil(epochs * steps_per_epoch() * (1 - 1e-15)));
}

uint64_t DataSchedule::DropoutKey(int64_t epoch) const {
  return RandomBits(RandomKey(seed_, RandomUse::kDropout), epoch);
}

}  // namespace halyard
