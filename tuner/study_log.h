#pragma once

#include <map>

#include "base/json_lines.h"
#include "tuner/tuner.h"

namespace halyard {

// How an assignment ended.
struct TrialResult {
  double epochs = 0;
  // By name. Empty after a failure.
  Json metrics = Json::object();
  std::optional<std::string> error;
};

// A study's only state: every result, on disk before the tuner hears of it. The tuner's decisions follow from the
// results, so a resumed study makes the same ones and answers them from here until it reaches new work.
class StudyLog {
 public:
  static absl::StatusOr<StudyLog> Open(const Path& file);

  // Null if the assignment has not been run. An error if it ran with other parameters.
  absl::StatusOr<const TrialResult*> Find(const Assignment& assignment, const Json& parameters) const;

  absl::Status Record(const Assignment& assignment, const Json& parameters, const TrialResult& result);

 private:
  using Entries = std::map<std::pair<int, double>, std::pair<Json, TrialResult>>;
  StudyLog(JsonLines lines, Entries earlier) : lines_(std::move(lines)), earlier_(std::move(earlier)) {}

  JsonLines lines_;
  Entries earlier_;
};

}  // namespace halyard
