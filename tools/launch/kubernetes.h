#pragma once

#include "host/arguments.h"

namespace halyard {

// `halyard launch kubernetes`. Returns the exit status.
int KubernetesCommand(const Words& words);

}  // namespace halyard
