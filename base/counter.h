#pragma once

#include <atomic>
#include <cstdint>

namespace halyard {

// A number that one thread advances and others wait for, also across processes: it works in shared memory, starts as
// zero bytes, and waiters only read it. It wraps, so a waiter must stay within 2^31 of it.
class Counter {
 public:
  uint32_t Get() const { return value_.load(std::memory_order_acquire); }

  // Publishes all that the calling thread wrote before.
  void Set(uint32_t value);

  // Returns once the count is at least `target` (true) or `cancelled` is set (false). Yields for a moment, since
  // a short step ends sooner than a sleeping core wakes, and then sleeps.
  bool WaitFor(uint32_t target, const std::atomic<bool>& cancelled) const;

  // Makes sleeping waiters look at their `cancelled` now. They do so ten times a second in any case.
  void Wake() const;

 private:
  static bool Reached(uint32_t value, uint32_t target) { return static_cast<int32_t>(value - target) >= 0; }

  std::atomic<uint32_t> value_ = 0;
};

}  // namespace halyard
