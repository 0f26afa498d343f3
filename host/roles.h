// The commands that are a role. //chief, //ps, //worker and `halyard` are thin mains over these, and each returns the
// process's exit status.
#pragma once

#include "host/arguments.h"
#include "job/cluster.h"

namespace halyard {

// `halyard ps`, `halyard worker` and `halyard evaluator`.
int HostCommand(Role role, const Words& words);

// `halyard chief`. A local launch starts this same program with a role's name as its first word.
int ChiefCommand(const Words& words);

// `halyard run`: the role that TF_CONFIG names or that its rank stands for, or else the chief.
int RunCommand(const Words& words);

}  // namespace halyard
