#pragma once

#include "host/arguments.h"

namespace halyard {

// `halyard study`. Returns the exit status.
int StudyCommand(const Words& words);

}  // namespace halyard
