#include "base/control_group.h"

#include <algorithm>
#include <fstream>
#include <vector>

#include "absl/strings/str_split.h"

namespace halyard {
namespace {

// No limit is written as "max" or -1.
void TightenBy(const std::filesystem::path& group, ControlGroupLimits& limits) {
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    if (int64_t bytes = 0; std::ifstream(group / name) >> bytes && bytes > 0)
      limits.memory_bytes = std::min(limits.memory_bytes, bytes);
  }
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0) limits.cores = std::min(limits.cores, quota / period);
}

}  // namespace

ControlGroupLimits ControlGroupLimits::Read(const std::filesystem::path& memberships,
                                            const std::filesystem::path& mounts) {
  ControlGroupLimits limits;
  std::ifstream lines(memberships);
  for (std::string line; std::getline(lines, line);) {
    // A number, the controllers (none in version 2) and the group.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3) continue;
    // In a container the mount itself may be the group, and the rest of the path lead nowhere.
    std::filesystem::path group = mounts / fields[1];
    TightenBy(group, limits);
    const std::filesystem::path below = std::filesystem::path(fields[2]).relative_path();
    for (const std::filesystem::path& part : below) TightenBy(group /= part, limits);
  }
  return limits;
}

}  // namespace halyard
