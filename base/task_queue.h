#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace halyard {

// A thread that runs tasks in the order posted. Destroying it waits for them all.
class TaskQueue {
 public:
  TaskQueue() : thread_([this](const std::stop_token& stop) { Serve(stop); }) {}

  void Post(std::function<void()> task);

 private:
  void Serve(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::function<void()>> tasks_;
  std::jthread thread_;
};

}  // namespace halyard
