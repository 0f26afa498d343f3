#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/counter.h"

namespace halyard {

// Runs loops on a fixed number of threads, the caller's among them. Unlike OpenMP's, its threads sleep between
// loops, so they can share cores with other processes, and a loop does not wait for a thread that found no core in
// time. One loop at a time.
class ThreadTeam {
 public:
  explicit ThreadTeam(int threads);
  ~ThreadTeam();

  // Calls `body` for 0 to count - 1, in any order, with denormals flushed.
  void ForEach(int64_t count, absl::FunctionRef<void(int64_t)> body);

 private:
  void Help();
  void TakeItems();

  // A thread may read these two only while it holds an item, since that keeps the loop from ending.
  const absl::FunctionRef<void(int64_t)>* body_ = nullptr;
  int64_t count_ = 0;
  // Items of the present loop. Threads that come too late take the first below zero.
  std::atomic<int64_t> untaken_ = 0;
  std::atomic<int64_t> unfinished_ = 0;
  Counter loops_started_;
  Counter loops_finished_;
  std::atomic<bool> closing_ = false;
  std::vector<std::jthread> helpers_;
};

}  // namespace halyard
