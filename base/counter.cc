#include "base/counter.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

#include "base/clock.h"

namespace halyard {
namespace {

constexpr double kYieldSeconds = 50e-6;
constexpr timespec kLongestSleep = {.tv_sec = 0, .tv_nsec = 100'000'000};

}  // namespace

void Counter::Set(uint32_t value) {
  value_.store(value, std::memory_order_release);
  Wake();
}

void Counter::Wake() const { syscall(SYS_futex, &value_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0); }

bool Counter::WaitFor(uint32_t target, const std::atomic<bool>& cancelled) const {
  if (Reached(Get(), target)) return true;
  const Stopwatch waited;
  while (!cancelled.load(std::memory_order_relaxed)) {
    const uint32_t seen = Get();
    if (Reached(seen, target)) return true;
    if (waited.Seconds() < kYieldSeconds) {
      sched_yield();
    } else {
      syscall(SYS_futex, &value_, FUTEX_WAIT, seen, &kLongestSleep, nullptr, 0);
    }
  }
  return false;
}

}  // namespace halyard
