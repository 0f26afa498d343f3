#pragma once

#include <optional>
#include <thread>

#include "base/json_lines.h"
#include "chief/context.h"

namespace halyard {

// While a plain job trains, has an evaluator score its newest checkpoint, again and again, and appends the scores to
// evaluations.jsonl. Training never waits for it, and goes on without it.
class Evaluator {
 public:
  // The job is sized. The context and its data outlive this.
  Evaluator(const ChiefContext& context, proto::Job job, Path job_folder);

  // Scores the last checkpoint too. An evaluator that the cluster lists is given a moment to arrive.
  void Finish();

 private:
  void ScoreNewest();
  absl::Status Score(HostHandle& host, int64_t step);
  absl::Status OpenLog(int64_t newest_step);
  proto::Job JobOn(const proto::Hello& host) const;

  ChiefContext context_;
  const proto::Job job_;
  const Path folder_;
  std::optional<JsonLines> log_;
  int64_t scored_step_ = 0;
  std::jthread thread_;
};

}  // namespace halyard
