#pragma once

#include "host/arguments.h"

namespace halyard {

// `halyard launch kubernetes` and `halyard launch ssh`. Returns the exit status.
int LaunchCommand(const Words& words);

}  // namespace halyard
