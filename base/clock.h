// Time in seconds, on a clock that never jumps.
#pragma once

#include <chrono>

namespace halyard {

class Stopwatch {
 public:
  double Seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  void Restart() { start_ = Clock::now(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// Counts from the launch of this process, so it includes the loading of libraries. Good to 10 ms.
double SecondsSinceLaunch();

void SleepSeconds(double seconds);

}  // namespace halyard
