#include "base/phases.h"

#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <mutex>
#include <set>

#include "base/trace.h"

namespace halyard {
namespace {

constexpr double kLongestPageReadSeconds = 0.02;

thread_local PhaseClock* own_clock = nullptr;

struct Clocks {
  std::mutex mutex;
  std::set<const PhaseClock*> all;
};

Clocks& TheClocks() {
  static auto* const clocks = new Clocks;
  return *clocks;
}

}  // namespace

void EnterPhase(Phase phase) {
  if (own_clock != nullptr) own_clock->Enter(phase);
}

PhaseClock::Usage PhaseClock::Usage::Now() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  int64_t running = 0;
  int64_t in_line = 0;
  std::ifstream("/proc/thread-self/schedstat") >> running >> in_line;
  const auto seconds = [](timeval time) { return time.tv_sec + time.tv_usec * 1e-6; };
  return {seconds(usage.ru_utime) + seconds(usage.ru_stime) + in_line * 1e-9, usage.ru_majflt};
}

std::vector<PhaseClock::Activity> PhaseClock::Activities() {
  const std::lock_guard lock(TheClocks().mutex);
  std::vector<Activity> activities;
  for (const PhaseClock* clock : TheClocks().all) {
    Activity& activity = activities.emplace_back(clock->subject_);
    activity.phase = clock->phase_;
    const int64_t since = clock->since_;
    activity.seconds_in_phase = (NowNanoseconds() - since) * 1e-9;
  }
  return activities;
}

PhaseClock::PhaseClock(std::string group, int task, std::string command)
    : subject_{std::move(group), task, std::move(command)}, since_(NowNanoseconds()) {
  own_clock = this;
  const std::lock_guard lock(TheClocks().mutex);
  TheClocks().all.insert(this);
}

PhaseClock::~PhaseClock() {
  own_clock = nullptr;
  const std::lock_guard lock(TheClocks().mutex);
  TheClocks().all.erase(this);
}

void PhaseClock::Enter(Phase phase) {
  const int64_t now = NowNanoseconds();
  const int64_t since = since_.load(std::memory_order_relaxed);
  const int ended = static_cast<int>(phase_.load(std::memory_order_relaxed));
  nanoseconds_[ended] += now - since;
  if (IsTracing()) RecordSpan(kPhaseNames[ended], since, now, /*fine=*/true);
  phase_.store(phase, std::memory_order_relaxed);
  since_.store(now, std::memory_order_relaxed);
}

PhaseSeconds PhaseClock::Stop() {
  Enter(Phase::kCompute);
  PhaseSeconds seconds;
  std::ranges::transform(nanoseconds_, seconds.begin(), [](int64_t total) { return total * 1e-9; });
  // Data larger than memory is mapped, so the disk holds up the model's first layer. The thread then sleeps, which it
  // otherwise does not while it computes.
  double& input = seconds[static_cast<int>(Phase::kInput)];
  double& compute = seconds[static_cast<int>(Phase::kCompute)];
  const Usage usage = Usage::Now();
  const double asleep = compute - (usage.runnable_seconds - usage_at_start_.runnable_seconds);
  const double on_disk =
      std::clamp(asleep, 0.0, (usage.pages_read - usage_at_start_.pages_read) * kLongestPageReadSeconds);
  input += on_disk;
  compute -= on_disk;
  return seconds;
}

}  // namespace halyard
