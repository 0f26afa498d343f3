#pragma once

#include "base/json_lines.h"
#include "chief/runs/budget.h"
#include "chief/tensorboard/event_file.h"

namespace halyard {

// A run's metrics.jsonl, and the same numbers as TensorBoard events.
class RunLog {
 public:
  // Goes on after `step` or, for a command, after the trial's last rung. Later records are about to be written again.
  static absl::StatusOr<RunLog> Open(const proto::Job& job, const Path& folder, const TrialTerms& terms,
                                     int64_t step = 0);

  absl::Status Append(const Json& record);

  EventFile& events() { return events_; }

  // An interrupted run has not ended.
  absl::Status End(const absl::Status& status);

 private:
  RunLog(JsonLines lines, EventFile events, bool counts_lines, int64_t step)
      : lines_(std::move(lines)), events_(std::move(events)), counts_lines_(counts_lines), step_(step) {}

  JsonLines lines_;
  EventFile events_;
  // A command's records have no steps but their numbers.
  bool counts_lines_;
  int64_t step_;
};

}  // namespace halyard
