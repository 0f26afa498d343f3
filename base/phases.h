// Where a replica's time goes, at the cost of one look at the clock for each change of phase.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

namespace halyard {

enum class Phase {
  // Preparing a batch, or waiting for its pages to come from disk.
  kInput,
  kCompute,
  // Handing gradients to the shards.
  kPush,
  // Waiting for the shards' variables or rows, and through them for other replicas.
  kPull,
};

inline constexpr std::array kPhaseNames = {"input", "compute", "push", "pull"};
using PhaseSeconds = std::array<double, kPhaseNames.size()>;

// The calling thread is in this phase until its next call. Without a PhaseClock on the thread it does nothing.
void EnterPhase(Phase phase);

// Times the phases of the thread that made it, for one command to one task. It starts in kCompute.
class PhaseClock {
 public:
  struct Activity {
    std::string group;
    int task = 0;
    std::string command;
    Phase phase = Phase::kCompute;
    double seconds_in_phase = 0;
  };

  // Those of all of this process's clocks. Any thread may call.
  static std::vector<Activity> Activities();

  PhaseClock(std::string group, int task, std::string command);
  PhaseClock(const PhaseClock&) = delete;
  ~PhaseClock();

  // Ends the last phase, and returns the totals.
  PhaseSeconds Stop();

 private:
  friend void EnterPhase(Phase phase);

  // What the kernel has counted for the calling thread.
  struct Usage {
    static Usage Now();
    // On a core, or in line for one.
    double runnable_seconds = 0;
    int64_t pages_read = 0;
  };

  void Enter(Phase phase);

  const Activity subject_;
  const Usage usage_at_start_ = Usage::Now();
  std::atomic<Phase> phase_ = Phase::kCompute;
  std::atomic<int64_t> since_;
  std::array<int64_t, kPhaseNames.size()> nanoseconds_ = {};
};

}  // namespace halyard
