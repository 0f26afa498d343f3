#include "chief/interrupt.h"

#include <atomic>
#include <csignal>

namespace halyard {
namespace {

std::atomic<const char*> interruption = nullptr;

}  // namespace

void CatchInterrupts() {
  struct sigaction action{};
  action.sa_handler = [](int) { Interrupt("interrupted; the same command resumes the job"); };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  action.sa_flags |= SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
}

void Interrupt(const char* reason) { interruption = reason; }

absl::Status CheckInterrupt() {
  const char* reason = interruption;
  return reason != nullptr ? absl::CancelledError(reason) : absl::OkStatus();
}

}  // namespace halyard
