#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>

namespace halyard {

// The tightest limits of a process's control groups and of those above them, in either version. Containers, Slurm and
// systemd set them.
struct ControlGroupLimits {
  static ControlGroupLimits Read(const std::filesystem::path& memberships = "/proc/self/cgroup",
                                 const std::filesystem::path& mounts = "/sys/fs/cgroup");

  // Rounded down.
  int64_t cores = std::numeric_limits<int64_t>::max();
  int64_t memory_bytes = std::numeric_limits<int64_t>::max();
};

}  // namespace halyard
