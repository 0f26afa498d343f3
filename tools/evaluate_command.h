#pragma once

#include "host/arguments.h"

namespace halyard {

// `halyard evaluate ...`. Returns the exit status.
int EvaluateCommand(const Words& words);

}  // namespace halyard
