#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/status.h"

namespace halyard {

// Bounds one wait for another role, and says from time to time what is awaited.
class Patience {
 public:
  struct Wait {
    std::string awaited;
    double seconds = 0;
  };

  // Those of this process that are being checked now. Any thread may call.
  static std::vector<Wait> Waits();

  explicit Patience(double limit_seconds, double quiet_seconds = 2)
      : limit_(limit_seconds), next_report_(quiet_seconds) {}

  // Call it while waiting. `awaited` names who, where and why. Past the limit it returns kDeadlineExceeded.
  absl::Status Check(absl::FunctionRef<std::string()> awaited);

  // As of the last Check. Time for which this process was itself stopped does not count.
  double seconds() const { return seconds_; }

 private:
  void Publish(std::string awaited);

  // What Waits lists, from the first Check on.
  std::shared_ptr<Wait> published_;
  Stopwatch since_check_;
  double seconds_ = 0;
  double limit_;
  double next_report_;
};

}  // namespace halyard
