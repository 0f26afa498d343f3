#pragma once

#include <list>
#include <mutex>
#include <optional>
#include <set>

#include "base/clock.h"
#include "base/json.h"
#include "chief/watch/step_profile.h"

namespace halyard {

// What a chief's runs are doing now, for those who watch, and what those have asked of it. Thread-safe.
class LiveJob {
 public:
  struct Run {
    std::optional<int> trial;
    int64_t step = 0;
    // 0 if only time ends it.
    int64_t last_step = 0;
    double epochs = 0;
    double examples_per_second = 0;
    int recoveries = 0;
    // The latest of each.
    Json metrics = Json::object();
    // Its tasks' groups start with this.
    std::string group;
    // By replica and by shard.
    std::vector<std::string> workers;
    std::vector<std::string> holders;
  };

  struct Study {
    std::string objective;
    int trials = 0;
    std::optional<int> planned_trials;
    std::optional<double> best;
    // Those with an assignment that has not ended.
    std::set<int> running;
  };

  struct State {
    std::list<Run> runs;
    std::optional<Study> study;
    // Over all of the job's starts.
    double seconds = 0;
    // These count from this chief's start.
    StepProfile profile;
    int64_t examples = 0;
  };

  // A run is listed for as long as this lives.
  class Entry {
   public:
    Entry(LiveJob& job, std::optional<int> trial);
    Entry(const Entry&) = delete;
    ~Entry();

    void Change(const std::function<void(Run&)>& change);

   private:
    LiveJob& job_;
    std::list<Run>::iterator run_;
  };

  State Now() const;

  void NoteSeconds(double seconds);
  void NoteLease(const LeaseTimes& times, int64_t examples);
  void NoteEvaluation(double seconds);
  void NoteStudy(Study study);

  // Bad input unless the trial is running.
  absl::Status StopTrial(int trial);
  // kAborted, with the message kStopped, once that has been asked.
  absl::Status CheckTrial(int trial) const;
  static constexpr char kStopped[] = "stopped by a user";

  // As an interrupt does.
  void StopJob();
  // Such a job is left to be resumed, but its roles exit with 0, so that a scheduler does not resume it unasked.
  absl::Status ExitStatusFor(const absl::Status& status) const;

 private:
  mutable std::mutex mutex_;
  State state_;
  Stopwatch since_seconds_;
  std::set<int> stopped_trials_;
  bool stopped_ = false;
};

}  // namespace halyard
