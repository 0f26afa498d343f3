// What this process may use of the machine that it runs on.
#pragma once

#include <cstdint>
#include <string>

namespace halyard {

// The cores in its affinity mask, within its container's quota.
int UsableCores();

// Physical memory, within its container's limit.
int64_t UsableMemoryBytes();

// Whether an NVIDIA driver shows this process a GPU. It does not load the driver, which takes a while.
bool MayHaveGpu();

std::string HostName();

// Equal for processes that run on one kernel, and so compete for its cores and memory.
std::string MachineId();

// Makes the calling thread treat denormal floats as zero. They are many times slower, and all threads that compute
// must agree for results to be repeatable.
void FlushDenormals();

}  // namespace halyard
