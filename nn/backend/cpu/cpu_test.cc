#include <hwy/targets.h>

#include "nn/backend/cpu/cpu_device.h"
#include "nn/testing/backend_suite.h"

namespace halyard {
namespace {

// `targets` limits Highway's instruction sets; 0 allows all.
DeviceUnderTest Cpu(std::string name, int threads, int64_t targets) {
  const auto open = [=]() -> absl::StatusOr<std::shared_ptr<Device>> {
    hwy::SetSupportedTargetsForTest(targets);
    return NewCpuDevice(threads);
  };
  return {std::move(name), open, 1e-4};
}

INSTANTIATE_TEST_SUITE_P(Cpu, BackendSuite,
                         testing::Values(Cpu("OneThread", 1, 0), Cpu("TwoThreads", 2, 0),
                                         Cpu("NarrowestVectors", 1, HWY_STATIC_TARGET)),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace halyard
