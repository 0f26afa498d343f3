#include "nn/backend/cpu/cpu_device.h"

#include "nn/backend/cpu/compiler.h"

namespace halyard::cpu {
namespace {

class CpuDevice : public Device {
 public:
  CpuDevice(int threads, CpuPrecision precision) : threads_(threads), precision_(precision) {}

  absl::StatusOr<std::unique_ptr<Program>> Compile(const Graph& graph, const Examples& examples) override {
    if (precision_ == CpuPrecision::kBfloat16 && !CpuHasBfloat16()) return Failure("this processor lacks bfloat16");
    auto steps = std::make_unique<StepList>(threads_);
    steps->EnterThread();
    RETURN_IF_ERROR(OneDnn::Guard([&] { Compiler(graph, examples, *steps, precision_).Compile(); }));
    RETURN_IF_ERROR(steps->Allocate());
    return steps;
  }

 private:
  int threads_;
  CpuPrecision precision_;
};

}  // namespace
}  // namespace halyard::cpu

namespace halyard {

bool CpuHasBfloat16() { return cpu::OneDnn::HasBfloat16(); }

std::unique_ptr<Device> NewCpuDevice(int threads, CpuPrecision precision) {
  return std::make_unique<cpu::CpuDevice>(threads, precision);
}

}  // namespace halyard
