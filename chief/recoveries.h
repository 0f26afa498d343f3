#pragma once

#include <map>
#include <optional>

#include "base/patience.h"
#include "chief/roster.h"

namespace halyard {

// Counts one run's failures, and ends the run when recovering no longer gets it anywhere.
class Recoveries {
 public:
  Recoveries(const Roster& roster, double wait_seconds) : roster_(roster), wait_seconds_(wait_seconds) {}

  int count() const { return count_; }

  // The run has lost a host that others used too, and must show that it gets past that point alone.
  bool on_probation() const { return on_probation_; }

  // A step beyond all earlier ones forgives all earlier failures.
  void Reach(int64_t step);

  // kAborted if this host keeps dying under this run alone.
  absl::Status AfterLoss(const HostHandle& host);

  // For hosts that live but cannot reach each other. It pauses before the next try, and fails after wait_seconds.
  absl::Status AfterCut(const absl::Status& cause);

  // Whether the last failure was a cut that followed another.
  bool still_cut() const { return tries_since_cut_ > 1; }

 private:
  const Roster& roster_;
  const double wait_seconds_;
  int count_ = 0;
  int64_t furthest_step_ = 0;
  bool on_probation_ = false;
  std::map<Member, int> deaths_;
  std::optional<Patience> since_cut_;
  int tries_since_cut_ = 0;
};

}  // namespace halyard
