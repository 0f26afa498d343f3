#pragma once

#include "base/json_lines.h"
#include "tuner/tuner.h"

namespace halyard {

// A study's only state: every decision and result, on disk before anything acts on it. docs/tuning.md has the format.
// It tells the tuner what it records, so a study that is read back is in the state that it was in.
class StudyLog {
 public:
  // What a trial's runs have come to, as of its last result.
  struct Figures {
    double epochs = 0;
    double seconds = 0;
    int64_t steps = 0;
    int64_t examples = 0;
    int64_t recoveries = 0;
    int64_t checkpoint_step = 0;
  };

  // `tuner` must be new. A log that is only read cannot record, and is safe beside a running study.
  static absl::StatusOr<StudyLog> Open(const Path& file, Tuner tuner);
  static absl::StatusOr<StudyLog> Read(const Path& file, Tuner tuner);

  Tuner& tuner() { return tuner_; }
  const Tuner& tuner() const { return tuner_; }
  const Figures& FiguresOf(int trial) const { return figures_[trial]; }
  // The study's running time, as of the last record.
  double seconds() const { return seconds_; }
  // What all assignments that have ended were given.
  double budget_spent() const { return budget_spent_; }
  // Of the first trial that failed.
  const std::optional<std::string>& first_error() const { return first_error_; }

  // Before any other record: an earlier study's parameters, best first. Those outside the space are left out.
  absl::Status RecordEarlier(const std::vector<Json>& parameters);

  // For an assignment that the tuner has just made.
  absl::Status RecordStart(const Assignment& assignment, double seconds);
  // `result` is the run's result.json.
  absl::Status RecordResult(const Assignment& assignment, const Json& result, double seconds);
  absl::Status RecordCheckpointGone(const Assignment& assignment, double seconds);

  // The result.json of the trial's last rung.
  absl::StatusOr<Json> LastResultOf(int trial) const;

 private:
  StudyLog(Path file, Tuner tuner) : file_(std::move(file)), tuner_(std::move(tuner)) {}

  absl::Status Record(const char* event, const Assignment& assignment, double seconds, const Json& more);
  absl::Status Apply(const Json& record);
  void ApplyResult(const Assignment& assignment, const Json& result);

  Path file_;
  Tuner tuner_;
  std::optional<JsonLines> lines_;
  std::vector<Figures> figures_;
  double seconds_ = 0;
  double budget_spent_ = 0;
  std::optional<std::string> first_error_;
};

}  // namespace halyard
