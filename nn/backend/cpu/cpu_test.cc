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

absl::StatusOr<std::shared_ptr<Device>> OpenBfloat16() {
  if (!CpuHasBfloat16()) return absl::NotFoundError("this processor lacks bfloat16");
  hwy::SetSupportedTargetsForTest(0);
  return NewCpuDevice(1, CpuPrecision::kBfloat16);
}

// Those that the processor has, up to AVX2.
int64_t Avx2Targets() { return hwy::SupportedTargets() & ~(HWY_AVX2 - 1); }

INSTANTIATE_TEST_SUITE_P(Cpu, BackendSuite,
                         testing::Values(Cpu("OneThread", 1, 0), Cpu("TwoThreads", 2, 0),
                                         Cpu("Avx2Vectors", 1, Avx2Targets()),
                                         Cpu("NarrowestVectors", 1, HWY_STATIC_TARGET),
                                         DeviceUnderTest{"Bfloat16", OpenBfloat16, 4e-2, 0.4}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace halyard
