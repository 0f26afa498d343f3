#pragma once

#include "base/status.h"

namespace halyard {

// From now on, SIGINT and SIGTERM only ask the job to stop at its next lease boundary. A second SIGINT kills.
void CatchInterrupts();

// Stops the job as a signal would. `reason` is a literal.
void Interrupt(const char* reason);

// kCancelled once any of these has come.
absl::Status CheckInterrupt();

}  // namespace halyard
