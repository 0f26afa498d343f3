#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>

namespace halyard {

// Returns false, at once, when a stop is requested.
inline bool SleepUnlessStopped(const std::stop_token& stop, double seconds) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, std::chrono::duration<double>(seconds),
                                                 [&] { return stop.stop_requested(); });
}

}  // namespace halyard
