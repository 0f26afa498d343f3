#pragma once

#include "base/status.h"

namespace halyard {

// From now on, SIGINT and SIGTERM only ask the job to stop at its next lease boundary. A second SIGINT kills.
void CatchInterrupts();

// kCancelled once either has come.
absl::Status CheckInterrupt();

}  // namespace halyard
