#include "base/patience.h"

#include "base/console.h"
#include "base/text.h"

namespace halyard {

absl::Status Patience::Check(absl::FunctionRef<std::string()> awaited) {
  // No caller blocks for longer between two checks.
  constexpr double kLongestGapSeconds = 20;
  seconds_ += std::min(std::exchange(since_check_, {}).Seconds(), kLongestGapSeconds);
  if (seconds() >= limit_) {
    return absl::DeadlineExceededError(absl::StrCat("gave up after ", TimeSpan(limit_), " waiting for ", awaited(),
                                                    "; the cluster file's wait_seconds sets that limit"));
  }
  if (seconds() >= next_report_) {
    next_report_ = seconds() + 15;
    Warn(absl::StrCat("waiting up to ", TimeSpan(limit_ - seconds()), " more for ", awaited()));
  }
  return absl::OkStatus();
}

}  // namespace halyard
