#pragma once

#include "nn/backend/device.h"

namespace halyard {

// Results depend in their last bits on `threads` and on the processor's type, and on nothing else.
std::unique_ptr<Device> NewCpuDevice(int threads);

}  // namespace halyard
