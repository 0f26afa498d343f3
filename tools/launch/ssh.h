#pragma once

#include "host/arguments.h"

namespace halyard {

// `halyard launch ssh`. Returns the job's exit status.
int SshCommand(const Words& words);

}  // namespace halyard
