#include "chief/recoveries.h"

#include "chief/interrupt.h"

namespace halyard {
namespace {

// Enough that chance failures do not end a run.
constexpr int kMostDeathsAtOneStep = 5;

}  // namespace

void Recoveries::Reach(int64_t step) {
  if (step <= furthest_step_) return;
  furthest_step_ = step;
  on_probation_ = false;
  deaths_.clear();
  since_cut_.reset();
  tries_since_cut_ = 0;
}

absl::Status Recoveries::AfterLoss(const HostHandle& host) {
  ++count_;
  tries_since_cut_ = 0;
  if (host.shared() && !std::exchange(on_probation_, true)) return absl::OkStatus();
  if (++deaths_[host.member()] < kMostDeathsAtOneStep) return absl::OkStatus();
  const std::string how = roster_.LastExit(host.member());
  return absl::AbortedError(absl::StrCat("lost ", host.Name(), how.empty() ? "" : " (" + how + ")", " ",
                                         kMostDeathsAtOneStep, " times with no progress past step ", furthest_step_,
                                         "; giving up"));
}

absl::Status Recoveries::AfterCut(const absl::Status& cause) {
  if (!since_cut_) since_cut_.emplace(wait_seconds_);
  if (tries_since_cut_++ == 0) {
    ++count_;
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(since_cut_->Check([&] { return absl::StrCat("a connection (", cause.message(), ")"); }));
  SleepSeconds(std::min(0.02 * tries_since_cut_, 0.5));
  return CheckInterrupt();
}

}  // namespace halyard
