#include "nn/backend/cpu/cpu_device.h"

#include "nn/backend/cpu/compiler.h"

namespace halyard::cpu {
namespace {

class CpuDevice : public Device {
 public:
  explicit CpuDevice(int threads) : threads_(threads) {}

  absl::StatusOr<std::unique_ptr<Program>> Compile(const Graph& graph, const Examples& examples) override {
    auto steps = std::make_unique<StepList>(threads_);
    steps->EnterThread();
    RETURN_IF_ERROR(OneDnn::Guard([&] { Compiler(graph, examples, *steps, threads_).Compile(); }));
    RETURN_IF_ERROR(steps->Allocate());
    return steps;
  }

 private:
  int threads_;
};

}  // namespace
}  // namespace halyard::cpu

namespace halyard {

std::unique_ptr<Device> NewCpuDevice(int threads) { return std::make_unique<cpu::CpuDevice>(threads); }

}  // namespace halyard
