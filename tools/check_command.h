#pragma once

#include "host/arguments.h"

namespace halyard {

// `halyard check ...`. Returns the exit status.
int CheckCommand(const Words& words);

}  // namespace halyard
