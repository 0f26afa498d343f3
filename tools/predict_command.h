#pragma once

#include "host/arguments.h"

namespace halyard {

// `halyard predict ...`. Returns the exit status.
int PredictCommand(const Words& words);

}  // namespace halyard
