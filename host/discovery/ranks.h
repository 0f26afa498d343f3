// Launchers that start one command many times, and number the processes: srun, and the mpirun of Open MPI and MPICH.
#pragma once

#include <optional>
#include <string>

#include "job/cluster.h"

namespace halyard {

struct Rank {
  enum class Launcher { kOpenMpi, kHydra, kSlurm };

  Launcher launcher;
  int index;
  int count;
  bool on_one_machine;
  // Tells this launch from others.
  std::string launch;
};

// Nothing unless this process is one of several.
absl::StatusOr<std::optional<Rank>> RankFromEnvironment();

// Where rank 0 listens: HALYARD_CHIEF, or else what the launcher helps the ranks to agree on. Every rank must call it.
absl::StatusOr<Address> AgreeOnChief(const Rank& rank, double wait_seconds);

// The first of a Slurm list such as "gpu[08-10,12],login1".
absl::StatusOr<std::string> FirstNode(absl::string_view node_list);

}  // namespace halyard
