#pragma once

#include "nn/backend/cpu/precision.h"
#include "nn/backend/device.h"

namespace halyard {

// Whether this processor has instructions for CpuPrecision::kBfloat16. Without them, such a device compiles nothing.
bool CpuHasBfloat16();

// Results depend in their last bits on `threads` and on the processor's type, and on nothing else.
std::unique_ptr<Device> NewCpuDevice(int threads, CpuPrecision precision = CpuPrecision::kFloat32);

}  // namespace halyard
