#include "base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <fstream>

#include "base/control_group.h"

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

namespace halyard {
namespace {

const ControlGroupLimits& OwnLimits() {
  static const ControlGroupLimits limits = ControlGroupLimits::Read();
  return limits;
}

}  // namespace

int UsableCores() {
  cpu_set_t mask;
  const int64_t cores =
      sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : sysconf(_SC_NPROCESSORS_ONLN);
  return std::max<int64_t>(std::min(cores, OwnLimits().cores), 1);
}

int64_t UsableMemoryBytes() {
  return std::min<int64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), OwnLimits().memory_bytes);
}

bool MayHaveGpu() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return access("/dev/nvidiactl", F_OK) == 0 && (visible == nullptr || (*visible != '\0' && *visible != '-'));
}

std::string HostName() {
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, HOST_NAME_MAX);
  return name;
}

std::string MachineId() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return HostName() + "/" + boot;
}

void FlushDenormals() {
#ifdef __x86_64__
  _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
  _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
#elif defined(__aarch64__)
  uint64_t control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  asm volatile("msr fpcr, %0" : : "r"(control | (1 << 24)));
#endif
}

}  // namespace halyard
