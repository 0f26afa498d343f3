// The commands that are a role. //chief, //ps, //worker and `halyard` are thin mains over these, and each returns the
// process's exit status.
#pragma once

#include "host/arguments.h"
#include "job/cluster.h"

namespace halyard {

// `halyard ps` and `halyard worker`.
int HostCommand(Role role, const Words& words);

// `halyard chief`. A local launch starts this same program with "ps" or "worker" as its first word.
int ChiefCommand(const Words& words);

// `halyard run`: the role that TF_CONFIG names, or else the chief.
int RunCommand(const Words& words);

}  // namespace halyard
