// Carries one word from rank 0 to all ranks, through the process manager that mpirun runs for MPI's own start. Rank 0
// gives the word, the others give none, and all get it back.
#pragma once

#include <string>

#include "base/status.h"

namespace halyard {

// Open MPI. libpmix is loaded only now, so only machines with MPI need it.
absl::StatusOr<std::string> BroadcastByPmix(const std::string& word, double wait_seconds);

// Hydra, which starts MPICH's and Intel's ranks. It speaks version 1 of the PMI protocol on the descriptor PMI_FD.
absl::StatusOr<std::string> BroadcastByPmi(const std::string& word, double wait_seconds);

}  // namespace halyard
