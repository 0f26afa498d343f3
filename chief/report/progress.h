// Live progress: bars on a terminal, and otherwise a plain line now and then.
#pragma once

#include <deque>
#include <list>
#include <mutex>
#include <string>

#include "base/clock.h"
#include "base/json.h"

namespace halyard {

// A run's state after a lease.
struct LeaseReport {
  int64_t step = 0;
  int64_t last_step = 0;
  double epochs = 0;
  double loss = 0;
  int64_t lease_examples = 0;
  double lease_seconds = 0;
  // What max_seconds leaves; infinite without it.
  double seconds_allowed = 0;
};

// All runs in progress. Thread-safe.
class ProgressBoard {
 public:
  ~ProgressBoard();

  // A line above the runs' own.
  void SetHeading(std::string heading);

  // Examples over the time in which any run was training.
  double ExamplesPerSecond() const;

 private:
  friend class ProgressLine;
  void Draw();

  mutable std::mutex mutex_;
  std::string heading_;
  std::list<std::string> lines_;
  Stopwatch since_drawn_;
  Stopwatch since_printed_;
  const Stopwatch clock_;
  int64_t examples_ = 0;
  // The latest stretches of time in which leases ran, merged and in order, and the length of the others.
  std::deque<std::pair<double, double>> busy_;
  double earlier_busy_seconds_ = 0;
};

// One run's line on the board, for as long as this lives.
class ProgressLine {
 public:
  // `name` is empty for a plain job, which also prints each evaluation.
  ProgressLine(ProgressBoard& board, const std::string& name);
  ~ProgressLine();

  // Starts messages about this run.
  const std::string& prefix() const { return prefix_; }

  void Start(int64_t step);
  void Advance(const LeaseReport& report);
  void Evaluated(const Json& metrics);

 private:
  ProgressBoard& board_;
  const std::string prefix_;
  std::list<std::string>::iterator line_;
  int64_t first_step_ = 0;
  Stopwatch since_start_;
  LeaseReport last_;
};

// "loss 0.4312  accuracy 0.8455"
std::string MetricsText(const Json& metrics);

// "[=====>    ]"
std::string Bar(double fraction);

}  // namespace halyard
