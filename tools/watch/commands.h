// The commands that look at jobs. Each returns the process's exit status.
#pragma once

#include "host/arguments.h"

namespace halyard {

int StatusCommand(const Words& words);
int ReportCommand(const Words& words);
int ServeCommand(const Words& words);

}  // namespace halyard
