// This process's part of a job's timeline. Until StartTracing, a span costs one load. Any thread may call.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

namespace halyard {

// On the machine's clock that never jumps.
int64_t NowNanoseconds();

struct TraceSpan {
  std::string name;
  // Threads are numbered from 0, and an ended thread's number is used again.
  int thread = 0;
  int64_t begin = 0;
  int64_t end = 0;
  // It is of a kind that happens in every step.
  bool fine = false;
};

void StartTracing();
bool IsTracing();

// Adds a span of the calling thread. Fine ones are dropped past the first few thousand since the last TakeSpans, so a
// model with very short steps is sampled in stretches.
void RecordSpan(std::string name, int64_t begin, int64_t end, bool fine);
std::vector<TraceSpan> TakeSpans();

// A span for as long as it lives, for what happens a few times a second at most.
class ScopedSpan {
 public:
  explicit ScopedSpan(std::string name) : name_(std::move(name)), begin_(IsTracing() ? NowNanoseconds() : 0) {}
  ScopedSpan(const ScopedSpan&) = delete;
  ~ScopedSpan() {
    if (begin_ != 0) RecordSpan(std::move(name_), begin_, NowNanoseconds(), /*fine=*/false);
  }

 private:
  std::string name_;
  const int64_t begin_;
};

// The time that a shard works on its replicas' behalf.
class BusyTime {
 public:
  // Counts for as long as it lives, and is a fine span.
  class Scope {
   public:
    Scope(BusyTime& total, const char* name) : total_(total), name_(name) {}
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    BusyTime& total_;
    const char* const name_;
    const int64_t begin_ = NowNanoseconds();
  };

  // Since the last call.
  double TakeSeconds() { return nanoseconds_.exchange(0) * 1e-9; }

 private:
  std::atomic<int64_t> nanoseconds_ = 0;
};

}  // namespace halyard
