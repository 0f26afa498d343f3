#pragma once

#include "host/arguments.h"

namespace halyard {

// `halyard ckpt ...`. Returns the exit status. Only `export` writes anything, so all are safe beside a running job.
int CheckpointCommand(const Words& words);

}  // namespace halyard
